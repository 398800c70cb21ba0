//! A throwaway PostgreSQL server on loopback, run from the installed programs.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use nix::unistd::{Uid, User};

use super::Tether;

pub struct PrivatePostgres {
    programs: PathBuf,
    folder: PathBuf,
    /// Postgres refuses to run as root.
    user: Option<User>,
    pub port: u16,
    pub password: String,
    _tether: Tether,
}

impl PrivatePostgres {
    /// Makes a cluster, which is stopped and deleted when this is dropped or the process dies.
    pub fn create(port: u16) -> anyhow::Result<Self> {
        let programs = find_programs().context("PostgreSQL's programs are not installed: `initdb` was not found")?;
        let unprivileged = || {
            ["postgres", "nobody"]
                .into_iter()
                .find_map(|name| User::from_name(name).ok()?)
        };
        let user = Uid::effective()
            .is_root()
            .then(|| unprivileged().context("there is no user to run Postgres as"))
            .transpose()?;
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("cart-replica-")
            .permissions(private)
            .tempdir()?
            .keep();
        let stop = r#"pid=$(head -n 1 "$1/data/postmaster.pid") && kill -CONT "$pid" && kill -QUIT "$pid"
                      for _ in $(seq 50); do [ -e "$1/data/postmaster.pid" ] && sleep 0.1; done; rm -rf "$1""#;
        let tether = Tether::new(stop, &[folder.as_os_str()])?;

        let mut secret = [0; 16];
        openssl::rand::rand_bytes(&mut secret)?;
        let password = format!("{:032x}", u128::from_le_bytes(secret));
        std::fs::write(folder.join("password"), &password)?;
        if let Some(user) = &user {
            for path in [folder.join("password"), folder.clone()] {
                std::os::unix::fs::chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
            }
        }
        let server = Self {
            programs,
            folder,
            user,
            port,
            password,
            _tether: tether,
        };
        server.run(
            "initdb",
            &[
                "--username=postgres",
                "--pwfile=password",
                "--auth=scram-sha-256",
                "--encoding=UTF8",
                "--locale=C",
                "--no-sync",
            ],
        )?;
        Ok(server)
    }

    pub fn start(&self) -> anyhow::Result<()> {
        let options = format!(
            "-p {} -c listen_addresses=127.0.0.1 -c unix_socket_directories=",
            self.port
        );
        self.run("pg_ctl", &["start", "--wait", "--log=log", "--options", &options])
            .with_context(|| std::fs::read_to_string(self.folder.join("log")).unwrap_or_default())
    }

    pub fn url(&self) -> String {
        format!(
            "postgres://postgres:{}@127.0.0.1:{}/postgres?sslmode=disable",
            self.password, self.port
        )
    }

    /// The cluster is in `data` below it.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Runs one of PostgreSQL's programs on this cluster, as its owner.
    pub fn run(&self, program: &str, arguments: &[&str]) -> anyhow::Result<()> {
        let mut command = Command::new(self.programs.join(program));
        command
            .args(arguments)
            .current_dir(&self.folder)
            .env("PGDATA", self.folder.join("data"))
            .stdin(Stdio::null())
            .process_group(0);
        if let Some(user) = &self.user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        let output = command.output().with_context(|| format!("cannot run {program}"))?;
        ensure!(
            output.status.success(),
            "{program} failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    }
}

/// The newest version where Debian or Red Hat keep them, or else the one on the `PATH`.
fn find_programs() -> Option<PathBuf> {
    let packaged = (14..40).rev().flat_map(|major| {
        [
            format!("/usr/lib/postgresql/{major}/bin"),
            format!("/usr/pgsql-{major}/bin"),
        ]
    });
    let path = std::env::var_os("PATH").unwrap_or_default();
    packaged
        .map(PathBuf::from)
        .chain(std::env::split_paths(&path))
        .find(|folder| folder.join("initdb").is_file())
}
