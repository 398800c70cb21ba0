//! Parameters that know their SQL type, so that no statement has to be prepared first.

use std::error::Error;
use std::time::{Duration, SystemTime};

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, accepts, to_sql_checked};

use crate::cache::Stamp;
use crate::time::Time;

pub(super) trait Param: ToSql + Sync {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type);
}

pub(super) fn typed<'a>(params: &[&'a dyn Param]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    params.iter().map(|&param| param.typed()).collect()
}

/// One field of each item, as an array parameter.
pub(super) fn column<'a, T, V>(items: &'a [T], field: impl Fn(&'a T) -> V) -> Vec<V> {
    items.iter().map(field).collect()
}

macro_rules! params {
    ($($rust:ty => $one:ident $many:ident,)*) => {$(
        params!($rust => $one);
        params!(Option<$rust> => $one);
        params!(&[$rust] => $many);
        params!(Vec<$rust> => $many);
        params!(Vec<Option<$rust>> => $many);
    )*};
    ($rust:ty => $sql:ident) => {
        impl Param for $rust {
            fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
                (self, Type::$sql)
            }
        }
    };
}

params! {
    bool => BOOL BOOL_ARRAY,
    i32 => INT4 INT4_ARRAY,
    i64 => INT8 INT8_ARRAY,
    f64 => FLOAT8 FLOAT8_ARRAY,
    &str => TEXT TEXT_ARRAY,
    &[u8] => BYTEA BYTEA_ARRAY,
    Vec<u8> => BYTEA BYTEA_ARRAY,
    Time => TIMESTAMPTZ TIMESTAMPTZ_ARRAY,
}

type Failure = Box<dyn Error + Sync + Send>;

/// Rounds down to Postgres's microseconds.
impl ToSql for Time {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        let micros = self.0.div_euclid(1000);
        let distance = Duration::from_micros(micros.unsigned_abs());
        let time = if micros < 0 {
            SystemTime::UNIX_EPOCH - distance
        } else {
            SystemTime::UNIX_EPOCH + distance
        };
        time.to_sql(kind, out)
    }

    accepts!(TIMESTAMPTZ);
    to_sql_checked!();
}

impl FromSql<'_> for Time {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Failure> {
        SystemTime::from_sql(kind, raw).map(Self::from)
    }

    accepts!(TIMESTAMPTZ);
}

impl FromSql<'_> for Stamp {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Failure> {
        Ok(Self(u32::from_be_bytes(raw.try_into()?)))
    }

    accepts!(XID);
}
