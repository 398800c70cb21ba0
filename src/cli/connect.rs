//! How the commands that are not a pod reach the store.

use tokio::runtime::Handle;

use crate::config::Config;
use crate::postgres::{Access, Mode, Tx};

pub(super) async fn begin(config: &Config, mode: Mode) -> anyhow::Result<Tx> {
    let database = config.database(Access::Tool, Handle::current())?;
    Ok(database.begin(mode).await?)
}
