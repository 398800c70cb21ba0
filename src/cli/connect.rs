//! How the commands that are not a pod reach the store.

use tokio::runtime::Handle;

use crate::config::Config;
use crate::postgres::{Access, Database, Mode, Tx};

pub(super) fn connect(config: &Config) -> anyhow::Result<Database> {
    Ok(config.database(Access::Tool, Handle::current())?)
}

pub(super) async fn begin(config: &Config, mode: Mode) -> anyhow::Result<Tx> {
    Ok(connect(config)?.begin(mode).await?)
}
