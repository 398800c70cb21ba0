//! Where tokens come from: an OAuth endpoint, or a program.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use reqwest::header::ACCEPT;
use reqwest::{Client, Url};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kafka::sign_in::{Credentials, wrong_property};
use crate::secrets::WrongSetting;
use crate::time::Time;
use crate::web;

const TIMEOUT: Duration = Duration::from_secs(20);
/// For a token that does not say. Those of MSK last three times as long.
const USUAL_LIFE: Duration = Duration::from_secs(300);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);

const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";
const CA: &str = "https.ca.location";

/// librdkafka's properties for fetching tokens. They are read here, and not passed on.
pub fn is_token_property(name: &str) -> bool {
    name == CA || (name.starts_with("sasl.oauthbearer.") && name != "sasl.oauthbearer.config")
}

/// `kafka.token_command`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "invalid type, expected a line for the shell, or a list of a program and its arguments"
)]
pub enum TokenCommand {
    Line(String),
    Program(Vec<String>),
}

pub(super) struct Token {
    pub value: String,
    pub life: Duration,
}

pub(super) enum Source {
    /// The program, and its arguments.
    Command(String, Vec<String>),
    Endpoint(Box<Endpoint>),
}

pub(super) struct Endpoint {
    client: Client,
    url: Url,
    client_id: String,
    secret: String,
    scope: Option<String>,
}

impl Source {
    pub fn of(settings: &Credentials) -> Result<Option<Self>, WrongSetting> {
        let property = |name: &str| settings.properties.get(name).map(|value| value.to_ascii_lowercase());
        let wrong_command = |fault: &str| WrongSetting::new("kafka.token_command", fault);
        refuse_other_ways(settings)?;
        let wants_endpoint =
            property(ENDPOINT).is_some() || property("sasl.oauthbearer.method").as_deref() == Some("oidc");
        let source = match (settings.token_command.clone(), wants_endpoint) {
            (Some(_), true) => return Err(wrong_command("tokens come from it or from an endpoint, and not both")),
            (Some(TokenCommand::Line(line)), _) if !line.trim().is_empty() => {
                Some(Self::Command("sh".to_owned(), vec!["-c".to_owned(), line]))
            }
            (Some(TokenCommand::Program(words)), _) if !words.is_empty() => {
                Some(Self::Command(words[0].clone(), words[1..].to_vec()))
            }
            (Some(_), _) => return Err(wrong_command("it is empty")),
            (None, true) => Some(Self::Endpoint(Endpoint::of(settings)?.into())),
            (None, false) => None,
        };

        let mechanism = property("sasl.mechanism").or_else(|| property("sasl.mechanisms"));
        let is_bearer = mechanism.map(|mechanism| mechanism == "oauthbearer");
        let uses_sasl = property("security.protocol").is_some_and(|protocol| protocol.starts_with("sasl_"));
        let makes_its_own = property("enable.sasl.oauthbearer.unsecure.jwt").as_deref() == Some("true");
        match source {
            Some(_) if !uses_sasl => Err(wrong_property(
                "security.protocol",
                "it must be SASL_SSL, or SASL_PLAINTEXT, to use tokens",
            )),
            Some(_) if is_bearer == Some(false) => {
                Err(wrong_property("sasl.mechanism", "it must be OAUTHBEARER to use tokens"))
            }
            None if is_bearer == Some(true) && uses_sasl && !makes_its_own => Err(wrong_property(
                "sasl.mechanism",
                format!("OAUTHBEARER needs `{ENDPOINT}`, or `kafka.token_command`"),
            )),
            source => Ok(source),
        }
    }

    /// Blocks. The error never quotes a token or a secret.
    pub fn fetch(&self) -> Result<Token, String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(|error| error.to_string())?.block_on(async {
            match self {
                Self::Command(program, arguments) => {
                    let token = run(program, arguments).await;
                    token.map_err(|fault| format!("`kafka.token_command` {fault}"))
                }
                Self::Endpoint(endpoint) => endpoint
                    .ask()
                    .await
                    .map_err(|fault| format!("the token endpoint {fault}")),
            }
        })
    }
}

fn refuse_other_ways(settings: &Credentials) -> Result<(), WrongSetting> {
    for (name, value) in settings.properties.iter().filter(|(name, _)| is_token_property(name)) {
        let is_understood = match name
            .trim_start_matches("sasl.oauthbearer.")
            .trim_start_matches("client.credentials.")
        {
            "method" => ["oidc", "default"].contains(&value.to_ascii_lowercase().as_str()),
            "grant.type" => value == "client_credentials",
            "client.id" | "client.secret" | "scope" | "extensions" | "token.endpoint.url" | "sub.claim.name" | CA => {
                true
            }
            _ => false,
        };
        if !is_understood {
            return Err(wrong_property(
                name,
                "only client credentials are built in; for any other way, use `kafka.token_command`",
            ));
        }
    }
    Ok(())
}

impl Endpoint {
    fn of(settings: &Credentials) -> Result<Self, WrongSetting> {
        let property = |name: &str| settings.properties.get(name).cloned();
        let required = |short: &str| {
            let name = format!("sasl.oauthbearer.{short}");
            let value = property(&name).or_else(|| property(&format!("sasl.oauthbearer.client.credentials.{short}")));
            value.ok_or_else(|| wrong_property(&name, "it is required to fetch tokens"))
        };
        let ca = property(CA);
        Ok(Self {
            url: web::url(&required("token.endpoint.url")?).map_err(|fault| wrong_property(ENDPOINT, fault))?,
            client_id: required("client.id")?,
            secret: required("client.secret")?,
            scope: property("sasl.oauthbearer.scope"),
            client: web::client(ca.as_deref().map(Path::new), TIMEOUT).map_err(|fault| wrong_property(CA, fault))?,
        })
    }

    async fn ask(&self) -> Result<Token, String> {
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(self.scope.as_deref().map(|scope| ("scope", scope)));
        let request = self.client.post(self.url.clone()).header(ACCEPT, "application/json");
        let (status, body) = web::fetch(request.basic_auth(&self.client_id, Some(&self.secret)).form(&form)).await?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if !status.is_success() {
            let code = answer["error"].as_str().unwrap_or("no reason");
            return Err(format!("answers {status}, with {code:.60}"));
        }
        Token::in_answer(&answer).ok_or_else(|| "gives no `access_token`".to_owned())
    }
}

async fn run(program: &str, arguments: &[String]) -> Result<Token, String> {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(TIMEOUT, command.output()).await;
    let output = output.map_err(|_| format!("has not ended in {} s", TIMEOUT.as_secs()))?;
    let output = output.map_err(|error| format!("cannot be run: {error}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let last_line = said.trim().lines().last().unwrap_or_default();
        return Err(format!("has failed ({}): {last_line:.200}", output.status));
    }
    let token = Token::printed(&String::from_utf8_lossy(&output.stdout));
    token.ok_or_else(|| "must print one token, or JSON with `access_token`".to_owned())
}

impl Token {
    fn printed(text: &str) -> Option<Self> {
        match serde_json::from_str(text) {
            Ok(answer @ Value::Object(_)) => Self::in_answer(&answer),
            _ => Self::new(text.trim(), None),
        }
    }

    /// An OAuth endpoint's answer. Some put the seconds in quotes.
    fn in_answer(answer: &Value) -> Option<Self> {
        let seconds = &answer["expires_in"];
        let seconds = seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok());
        Self::new(answer["access_token"].as_str()?, seconds)
    }

    fn new(value: &str, seconds: Option<f64>) -> Option<Self> {
        let by_claim = || {
            let claims = BASE64_URL_SAFE_NO_PAD
                .decode(value.split('.').nth(1)?.trim_end_matches('='))
                .ok()?;
            Some(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()? - Time::system().seconds())
        };
        let seconds = seconds
            .or_else(by_claim)
            .map(|seconds| seconds.max(0.0).min(LONGEST_LIFE.as_secs_f64()));
        web::is_token(value).then(|| Self {
            value: value.to_owned(),
            life: seconds.map_or(USUAL_LIFE, Duration::from_secs_f64),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_lives_as_long_as_its_answer_or_its_claims_say() {
        let life = |text: &str| Token::printed(text).map(|token| token.life.as_secs());
        let jwt = |exp: f64| {
            format!(
                "e30.{}.\n",
                BASE64_URL_SAFE_NO_PAD.encode(format!(r#"{{"exp":{exp}}}"#))
            )
        };
        assert_eq!(life("opaque\r\n"), Some(300));
        assert_eq!(life(r#"{"access_token":"opaque","expires_in":"60"}"#), Some(60));
        assert!((1..=100).contains(&life(&jwt(Time::system().seconds() + 100.0)).unwrap()));
        assert_eq!([life(&jwt(1.0)), life(&jwt(1e30))], [Some(0), Some(86_400)]);
        assert_eq!([life(""), life("Signed in.\nopaque"), life("{}")], [None; 3]);
    }
}
