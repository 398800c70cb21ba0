//! What a request's headers say about the form of its answer.

use actix_web::HttpRequest;
use actix_web::http::header::{self, AcceptEncoding, ContentEncoding, Header, HeaderName, HeaderValue, Preference};

use crate::cache::Encoding;

/// Past this size, gzip goes before zstd if the client does not mind: only gzip's chunks can be used again.
const GZIP_FIRST_BYTES: usize = 1 << 20;

pub(super) fn has_already(request: &HttpRequest, etag: &[u8]) -> bool {
    let lists = request.headers().get_all(header::IF_NONE_MATCH);
    let tags = lists.flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
    tags.map(<[u8]>::trim_ascii)
        .any(|tag| tag == b"*" || tag == etag || Some(tag) == etag.strip_prefix(b"W/"))
}

/// How to compress a body of this length, if at all.
pub(super) fn encoding(request: &HttpRequest, length: usize) -> Option<Encoding> {
    request.headers().get(header::ACCEPT_ENCODING)?;
    let accepted = AcceptEncoding::parse(request).ok()?;
    let gzip = header::Encoding::gzip();
    let zstd = header::Encoding::zstd();
    let quality = |encoding: &header::Encoding| {
        let named = Preference::Specific(encoding.clone());
        accepted
            .iter()
            .find(|offer| offer.item == named)
            .map(|offer| offer.quality)
    };
    let chosen = accepted.negotiate([&zstd, &gzip, &header::Encoding::identity()].into_iter())?;
    match chosen {
        header::Encoding::Known(ContentEncoding::Gzip) => Some(Encoding::Gzip),
        header::Encoding::Known(ContentEncoding::Zstd) => {
            let prefers_gzip = length > GZIP_FIRST_BYTES && quality(&gzip) >= quality(&zstd);
            Some(if prefers_gzip { Encoding::Gzip } else { Encoding::Zstd })
        }
        _ => None,
    }
}

/// A stream is gzip unless the client would rather have zstd, of which it would get many frames.
pub(super) fn stream_encoding(request: &HttpRequest) -> Option<Encoding> {
    encoding(request, usize::MAX)
}

pub(super) fn vary() -> (HeaderName, HeaderValue) {
    (header::VARY, const { HeaderValue::from_static("accept-encoding") })
}

pub(super) fn content_encoding(encoding: Encoding) -> ContentEncoding {
    match encoding {
        Encoding::Gzip => ContentEncoding::Gzip,
        Encoding::Zstd => ContentEncoding::Zstd,
    }
}

#[cfg(test)]
mod tests {
    use actix_web::test::TestRequest;

    use super::*;

    #[test]
    fn a_large_answer_is_gzip_unless_the_client_would_rather_have_zstd() {
        let chosen = |offer, length| {
            let request = TestRequest::default().insert_header((header::ACCEPT_ENCODING, offer));
            encoding(&request.to_http_request(), length)
        };
        assert_eq!(chosen("gzip, br, zstd", GZIP_FIRST_BYTES), Some(Encoding::Zstd));
        assert_eq!(chosen("gzip, br, zstd", GZIP_FIRST_BYTES + 1), Some(Encoding::Gzip));
        assert_eq!(chosen("gzip;q=0.9, zstd", GZIP_FIRST_BYTES + 1), Some(Encoding::Zstd));
        assert_eq!(chosen("zstd", GZIP_FIRST_BYTES + 1), Some(Encoding::Zstd));
        assert_eq!(chosen("br", GZIP_FIRST_BYTES + 1), None);
    }
}
