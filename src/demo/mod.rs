//! What `demo` runs beside a pod. The tests start their Postgres servers the same way.

mod postgres;
mod shoppers;
mod tether;

pub use postgres::PrivatePostgres;
pub use shoppers::Shoppers;
pub use tether::Tether;
