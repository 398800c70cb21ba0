//! Parameters that know their SQL type, so that no statement has to be prepared first.

use std::error::Error;
use std::time::{Duration, SystemTime};

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, accepts, to_sql_checked};

use crate::time::Time;

pub trait Param: ToSql + Sync {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type);
}

macro_rules! params {
    ($($rust:ty => $one:ident $many:ident,)*) => {$(
        params!($rust => $one);
        params!(Option<$rust> => $one);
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
        let (epoch, distance) = (SystemTime::UNIX_EPOCH, Duration::from_micros(micros.unsigned_abs()));
        (if micros < 0 { epoch - distance } else { epoch + distance }).to_sql(kind, out)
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
