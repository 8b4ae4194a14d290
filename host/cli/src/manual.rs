//! Reads the documentation's command lines, manifests and cases as the product would.

use std::fs;

use anyhow::{Result, bail};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use serde_json::Value;
use toml::Table;
use wasmill_fleet::HostConfig;
use wasmill_manual::{Block, Page, assert_sound};
use wasmill_runtime::{Manifest, manifest};

use crate::Cli;
use crate::cases::Case;

/// What a part of a manifest is laid over.
const MANIFEST: &str = r#"
name = "orders"
component = "handler.wasm"
input.topics = ["orders"]
output.topics = ["orders.clean"]
kafka."bootstrap.servers" = "127.0.0.1:9092"
"#;
const HOST: &str = r#"kafka."bootstrap.servers" = "127.0.0.1:9092""#;

/// The first reason why one of a shell line's `wasmill` commands does not parse. Within a sentence
/// a command may lack arguments, or have placeholders in capitals.
fn misparse(line: &str, is_whole: bool) -> Option<String> {
    let words = shlex::split(line).unwrap_or_else(|| line.split(' ').map(Into::into).collect());
    let is_operator = |word: &String| ["|", "&", "&&"].contains(&&**word);
    words.split(is_operator).find_map(|words| {
        let words = words.split(|word| word.starts_with(['<', '>'])).next()?;
        let words = &words[words.iter().position(|word| !word.contains('='))?..];
        let is_placeholder =
            |word: &String| word.starts_with(|c: char| c.is_uppercase() || c == '[');
        let is_ours = words[0] == "wasmill" || words[0].ends_with("/wasmill");
        let error = Cli::try_parse_from(words).err().filter(|_| is_ours)?;
        let is_excused = match error.kind() {
            ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => true,
            ErrorKind::MissingRequiredArgument
            | ErrorKind::MissingSubcommand
            | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => !is_whole,
            ErrorKind::InvalidValue | ErrorKind::ValueValidation => {
                let ends_in_flag = words[words.len() - 1].starts_with("--");
                !is_whole && (ends_in_flag || words.iter().any(is_placeholder))
            }
            _ => false,
        };
        (!is_excused).then(|| format!("`{line}`: {error}"))
    })
}

#[test]
fn every_command_line_parses() {
    let faults = |page: &Page| {
        let lines = page
            .blocks_in(&["sh", "console"])
            .flat_map(Block::exchanges);
        let whole = lines.filter_map(|exchange| misparse(&exchange.command, true));
        let named = page.spans.iter().filter_map(|span| misparse(span, false));
        whole.chain(named).collect()
    };
    let planted = [
        "```sh\nwasmill run --until-the-end\n```",
        "```sh\ncd orders && RUST_LOG=debug wasmill new \\\n  orders\n```",
        "```console\n$ wasmill new orders --lang cobol | cat\n```",
        "Try `wasmill dead-letters purge`.",
    ];
    assert_sound(faults, &planted);
}

#[test]
fn every_example_in_the_help_parses() {
    let (mut commands, mut count) = (vec![Cli::command()], 0);
    while let Some(command) = commands.pop() {
        let help = command.get_after_help().map(ToString::to_string);
        for line in help.unwrap_or_default().lines() {
            if line.starts_with("  wasmill ") {
                assert_eq!(misparse(line, true), None);
                count += 1;
            }
        }
        commands.extend(command.get_subcommands().cloned());
    }
    assert!(count > 20, "the examples are not found");
}

fn lay_over(base: &mut Table, part: Table) {
    for (key, value) in part {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(base)), toml::Value::Table(part)) => lay_over(base, part),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// A block is part of a manifest, unless it has tenants, or its title or first line names another
/// file.
fn parse_toml(block: &Block) -> Result<()> {
    let part: Table = block.text.parse()?;
    let comment = block
        .text
        .lines()
        .next()
        .and_then(|line| line.strip_prefix("# "));
    let name = (block.title.as_deref().or(comment)).filter(|name| name.ends_with(".toml"));
    let is_host = name == Some("host.toml") || part.contains_key("tenants");
    let mut whole: Table = if is_host { HOST } else { MANIFEST }.parse()?;
    lay_over(&mut whole, part);
    // No variable is set, so each stands for itself.
    let text = whole.to_string().replace("${", "$${");
    if is_host {
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, text)?;
        // In a pool with no tenants, no secret or directory is looked for.
        HostConfig::load(file.path(), Some("empty"), 1 << 30)?;
    } else if name.is_none_or(|name| name.ends_with("wasmill.toml")) {
        manifest::parse::<Manifest>(&text, &[], |_| None)?.validate()?;
    }
    Ok(())
}

fn parse_json(block: &Block) -> Result<()> {
    for value in serde_json::Deserializer::from_str(&block.text).into_iter::<Value>() {
        let value = value?;
        if value.get("input").is_some()
            && let Err(error) = serde_json::from_str::<Case>(&value.to_string())
        {
            bail!("it is no case: {error}");
        }
    }
    Ok(())
}

#[test]
fn every_manifest_host_file_and_case_parses() {
    let faults = |page: &Page| {
        let fault = |block: &Block| {
            let parse = if block.language == "toml" {
                parse_toml
            } else {
                parse_json
            };
            Some(format!("{:#}\n{}", parse(block).err()?, block.text))
        };
        page.blocks_in(&["toml", "json"])
            .filter_map(fault)
            .collect()
    };
    let planted = [
        "```toml\n[retry]\ntries = 3\n```",
        "```toml\n[limits]\ntimeout = \"2 days\"\n```",
        "```toml\n[tenants.acme]\ntopic = []\n```",
        "```toml\n# Cargo.toml\n[dependencies\n```",
        "```json\n{\"a\": 1,}\n```",
        "```json\n{\"input\": {}, \"expects\": []}\n```",
    ];
    assert_sound(faults, &planted);
}
