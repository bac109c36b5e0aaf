use clap::{Args, ValueEnum};
use pubtx_http::Profile;
use pubtx_orchestrator::Config;

use crate::output::{Exit, say};

#[derive(Args)]
pub struct Schema {
    /// The kind of file
    file: Kind,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// A profile of an API
    Profile,
    /// A config, such as pubtx.toml
    Config,
    /// The steps of `pubtx apply`
    Apply,
    /// The API as HTTP and JSON
    Openapi,
    /// The SQL that creates an outbox table
    Outbox,
}

impl Schema {
    pub fn run(self) -> anyhow::Result<Exit> {
        let (mut schema, title) = match self.file {
            Kind::Openapi => return print(&pubtx_orchestrator::openapi()),
            Kind::Outbox => {
                say!("{}", pubtx_ledger::OUTBOX_SCHEMA.trim_end());
                return Ok(Exit::Done);
            }
            Kind::Profile => (Profile::json_schema(), "A pubtx profile"),
            Kind::Config => (Config::json_schema(), "A pubtx config"),
            Kind::Apply => (super::apply::json_schema(), "A pubtx publication"),
        };
        schema.insert("title".into(), title.into());
        print(schema.as_value())
    }
}

fn print(document: &serde_json::Value) -> anyhow::Result<Exit> {
    say!("{}", serde_json::to_string_pretty(document)?);
    Ok(Exit::Done)
}
