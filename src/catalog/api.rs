//! Requests to a registry that speaks Confluent's API.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::header::ACCEPT;
use reqwest::{Client, StatusCode, Url};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::event::SchemaId;
use crate::secrets::{Files, Renew, Renewed, WrongSetting};
use crate::web;

const TIMEOUT: Duration = Duration::from_secs(8);
/// The registry's own codes for a subject, a version and a schema that it lacks. Any server can say 404.
const LACKS: [i64; 3] = [40401, 40402, 40403];

/// `[registry]`. It holds a password, so it has no `Debug`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// One, or several with commas between them.
    pub url: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub password_file: Option<PathBuf>,
    pub ca: Option<PathBuf>,
}

/// The registry has not said what was asked. It names no address, since clients may see it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the schema registry {0}")]
pub struct Error(pub(super) String);

/// A schema as the registry has it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Registered {
    pub schema: String,
    /// `None` is Avro.
    pub schema_type: Option<String>,
    pub references: Option<Vec<Reference>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(super) struct Reference {
    /// A type's name, or the path of an import.
    pub name: String,
    pub subject: String,
    pub version: i64,
}

#[derive(Deserialize)]
struct Failure {
    error_code: i64,
}

enum Reply<T> {
    Found(T),
    Lacked,
    /// A 404 that does not say that the registry lacks it.
    NoSuchRoute,
}

/// The password, and a client that trusts the right certificates.
struct Access {
    client: Client,
    password: Option<String>,
}

impl Access {
    fn new(settings: &Settings, files: &mut Files) -> Result<Self, WrongSetting> {
        let ca = settings.ca.as_deref().map(|path| files.note(path));
        let password = files.secret(
            "registry.password",
            settings.password.as_deref(),
            settings.password_file.as_deref(),
        )?;
        if password.is_some() && settings.username.is_none() {
            return Err(WrongSetting::new("registry.username", "it is required with a password"));
        }
        Ok(Self {
            client: web::client(ca, TIMEOUT).map_err(|fault| WrongSetting::new("registry.ca", fault))?,
            password,
        })
    }
}

pub(super) struct Api {
    /// Without credentials.
    urls: Vec<Url>,
    username: Option<String>,
    ca: Option<PathBuf>,
    access: Arc<Renewed<Access>>,
}

impl Api {
    pub fn new(written: &Settings) -> Result<Self, WrongSetting> {
        let mut settings = written.clone();
        let mut urls = Vec::new();
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        for url in written.url.as_deref().unwrap_or_default().split(',') {
            let mut url = web::url(url).map_err(|fault| WrongSetting::new("registry.url", fault))?;
            if !url.username().is_empty() {
                settings.username.get_or_insert(decoded(url.username()));
            }
            settings.password = settings.password.or(url.password().map(decoded));
            _ = url.set_username("");
            _ = url.set_password(None);
            urls.push(url);
        }
        Ok(Self {
            urls,
            username: settings.username.clone(),
            ca: settings.ca.clone(),
            access: Renewed::new("[registry]", move |files| Access::new(&settings, files))?,
        })
    }

    pub fn secrets(&self) -> Arc<dyn Renew> {
        self.access.clone()
    }

    /// Without the password.
    pub fn settings(&self) -> Settings {
        let urls: Vec<&str> = self.urls.iter().map(|url| url.as_str().trim_end_matches('/')).collect();
        Settings {
            url: Some(urls.join(",")),
            username: self.username.clone(),
            ca: self.ca.clone(),
            ..Settings::default()
        }
    }

    pub fn address(&self) -> &str {
        self.urls[0].as_str()
    }

    /// `None` if the registry lacks it.
    pub async fn schema(&self, id: SchemaId) -> Result<Option<Registered>, Error> {
        let kind = match id {
            SchemaId::Number(_) => "ids",
            SchemaId::Guid(_) => "guids",
        };
        match self.get(&["schemas", kind, &id.to_string()], None).await? {
            // A registry from before there were GUIDs has none, but a wrong URL must not pass for one.
            Reply::NoSuchRoute if matches!(id, SchemaId::Guid(_)) => {
                let types = self.get::<Vec<IgnoredAny>>(&["schemas", "types"], None).await?;
                types.into_option().map(|_| None)
            }
            reply => reply.into_option(),
        }
    }

    pub async fn version(&self, reference: &Reference) -> Result<Option<Registered>, Error> {
        let path = [
            "subjects",
            &reference.subject,
            "versions",
            &reference.version.to_string(),
        ];
        // Old records may refer to a version that has been deleted softly.
        self.get(&path, Some("deleted=true")).await?.into_option()
    }

    /// From the first URL that answers.
    async fn get<T: DeserializeOwned>(&self, path: &[&str], query: Option<&str>) -> Result<Reply<T>, Error> {
        let mut failure = Error("has no address".to_owned());
        for base in &self.urls {
            let mut url = base.clone();
            if let Ok(mut segments) = url.path_segments_mut() {
                segments.pop_if_empty().extend(path);
            }
            url.set_query(query);
            match self.get_from(url).await {
                Ok(reply) => return Ok(reply),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn get_from<T: DeserializeOwned>(&self, url: Url) -> Result<Reply<T>, Error> {
        let access = self.access.get();
        let mut request = access.client.get(url);
        request = request.header(ACCEPT, "application/vnd.schemaregistry.v1+json, application/json");
        if let Some(username) = &self.username {
            request = request.basic_auth(username, access.password.as_ref());
        }
        let (status, body) = web::fetch(request).await.map_err(Error)?;
        let is_lacked =
            || serde_json::from_slice(&body).is_ok_and(|failure: Failure| LACKS.contains(&failure.error_code));
        match status {
            StatusCode::OK => match serde_json::from_slice(&body) {
                Ok(found) => Ok(Reply::Found(found)),
                Err(_) => Err(Error(
                    "gives an answer that is no schema: check `registry.url`".to_owned(),
                )),
            },
            StatusCode::NOT_FOUND if is_lacked() => Ok(Reply::Lacked),
            StatusCode::NOT_FOUND => Ok(Reply::NoSuchRoute),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(Error(format!(
                "refuses the credentials with {status}: check `registry.username` and `registry.password`"
            ))),
            _ => Err(Error(format!("answers {status}"))),
        }
    }
}

impl<T> Reply<T> {
    fn into_option(self) -> Result<Option<T>, Error> {
        match self {
            Self::Found(found) => Ok(Some(found)),
            Self::Lacked => Ok(None),
            Self::NoSuchRoute => Err(Error("has no such route: check the path of `registry.url`".to_owned())),
        }
    }
}
