//! The text of a settings file.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::cli::check::Summary;
use crate::cli::sample::Sample;
use crate::config::Config;
use crate::event::Schema;
use crate::kafka;

/// TOML. Whatever comes from the records is escaped, and so stays on its line.
#[derive(Default)]
pub(super) struct Text(String);

impl Text {
    pub fn section(&mut self, name: &str) {
        self.0 += &format!("\n[{name}]\n");
    }

    pub fn comment(&mut self, words: &str) {
        self.0 += &format!("# {}\n", words.replace(char::is_control, " "));
    }

    /// A string or a list of strings is the same in JSON and in TOML, but for one control character.
    pub fn setting(&mut self, name: &str, value: impl Serialize) {
        let value = serde_json::json!(value).to_string().replace('\x7f', "\\u007f");
        self.0 += &format!("{name} = {value}\n");
    }

    /// A setting that is commented out.
    pub fn suggestion(&mut self, name: &str, value: impl Serialize) {
        self.comment(&format!("{name} = {}", serde_json::json!(value)));
    }

    pub fn finish(self) -> String {
        self.0
    }
}

/// All of the file, around the guessed `rules`. It has no secret.
pub(super) fn write(config: &Config, sample: &Sample, summary: &Summary, rules: &str) -> String {
    let mut text = Text::default();
    text.comment(&format!(
        "Guessed from the topic's last {} records. These settings find {} active carts in them, and refuse {}.",
        summary.records, summary.active, summary.refused
    ));
    text.comment("Read each comment, and then try them: cart-replica check --config FILE --sample 1000");
    text.section("postgres");
    text.comment("`serve` needs this, here or as CART_REPLICA_POSTGRES__URL.");
    text.suggestion("url", "postgres://carts:secret@localhost/carts");
    if let Some(settings) = &config.kafka {
        write_kafka(settings, &mut text);
    }

    let format = |record| sample.schemas.of_value(record).map_or("JSON", Schema::format);
    let with_values = sample.records.iter().filter(|record| record.value.is_some());
    let formats: BTreeSet<&str> = with_values.map(format).collect();
    let format = format!(
        "The format: the records are in {}.",
        Vec::from_iter(formats).join(" and ")
    );
    write_registry(config, &mut text);

    text.section("events");
    text.comment(&format);
    if let Some(path) = &config.rules().schema {
        text.setting("schema", path.to_string_lossy());
    }
    if let Some(message) = &config.rules().message {
        text.setting("message", message);
    }
    text.finish() + rules
}

fn write_kafka(settings: &kafka::Settings, text: &mut Text) {
    text.section("kafka");
    text.setting("brokers", &settings.brokers);
    text.setting("topic", &settings.topic);
    text.setting("group_prefix", &settings.group_prefix);
    if settings.credentials.token_command.is_some() {
        text.comment("Copy `token_command` here: it may hold a secret.");
    }
    if !settings.credentials.properties.is_empty() {
        text.section("kafka.properties");
    }
    for (name, value) in &settings.credentials.properties {
        if kafka::is_secret(name) {
            let variable = name.replace('.', "_").to_uppercase();
            text.comment(&format!("Give `{name}` as CART_REPLICA_KAFKA__PROPERTIES__{variable}."));
        } else {
            text.setting(&format!("{name:?}"), value);
        }
    }
}

fn write_registry(config: &Config, text: &mut Text) {
    let Some(registry) = config.catalog.registry_settings() else {
        return;
    };
    text.section("registry");
    text.setting("url", registry.url);
    if let Some(ca) = registry.ca {
        text.setting("ca", ca.to_string_lossy());
    }
    if let Some(username) = registry.username {
        text.setting("username", username);
        text.comment("Give `password` as CART_REPLICA_REGISTRY__PASSWORD.");
    }
}
