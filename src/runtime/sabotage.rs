//! For the fault tests, in debug builds only.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

/// A file in the folder that `CART_REPLICA_SABOTAGE` names makes an actor panic once (`NAME.once`),
/// panic at every turn (`NAME.always`) or hang (`NAME.hang`). A hanging actor writes to that file.
pub(super) async fn strike(actor: &str) {
    let Some(folder) = std::env::var_os("CART_REPLICA_SABOTAGE") else {
        return;
    };
    let file = |kind| Path::new(&folder).join(actor).with_extension(kind);
    if std::fs::remove_file(file("once")).is_ok() || file("always").exists() {
        panic!("the {actor} was sabotaged");
    }
    while let Ok(mut hang) = File::options().write(true).open(file("hang")) {
        _ = hang.write_all(b"hanging");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
