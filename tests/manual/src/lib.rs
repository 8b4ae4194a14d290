//! The documentation's pages, taken apart for the tests that hold them to the product.
//!
//! Links and snippets are checked in this package. Command lines, manifests and cases are checked in
//! `host/cli`, by the parsers that will read them. `tests/e2e` follows the tutorial and the runbook.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
pub struct Page {
    /// From the repository's root.
    pub path: PathBuf,
    pub blocks: Vec<Block>,
    /// Code within a line.
    pub spans: Vec<String>,
    /// Where its links and images lead.
    pub links: Vec<String>,
    /// Its headings, as GitHub names them.
    pub anchors: Vec<String>,
}

/// A block of code.
pub struct Block {
    pub language: String,
    /// The file that the reader is to save it as, from `title="..."` after the language.
    pub title: Option<String>,
    pub text: String,
}

/// A command, and the lines that it is shown to print.
pub struct Exchange {
    pub command: String,
    pub output: Vec<String>,
}

impl Page {
    pub fn read(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let text = fs::read_to_string(root().join(&path)).unwrap();
        Self::parse(path, &text)
    }

    pub fn parse(path: PathBuf, markdown: &str) -> Self {
        let mut page = Self {
            path,
            ..Self::default()
        };
        // Of the heading or block that is open.
        let mut text = String::new();
        let mut fence = String::new();
        for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    fence = match kind {
                        CodeBlockKind::Fenced(words) => words.to_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Text(part) => text.push_str(&part),
                Event::Code(code) => {
                    text.push_str(&code);
                    page.spans.push(code.to_string());
                }
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) => page.blocks.push(Block {
                    language: fence.split(' ').next().unwrap_or_default().into(),
                    title: fence.split('"').nth(1).map(str::to_owned),
                    text: text.clone(),
                }),
                _ => {}
            }
        }
        page
    }

    pub fn blocks_in<'a>(&'a self, languages: &'a [&str]) -> impl Iterator<Item = &'a Block> {
        (self.blocks.iter()).filter(|block| languages.contains(&&*block.language))
    }
}

impl Block {
    /// In `sh` each line is a command. In `console` a command follows `$ `.
    pub fn exchanges(&self) -> Vec<Exchange> {
        let prompt = if self.language == "console" { "$ " } else { "" };
        let mut exchanges: Vec<Exchange> = Vec::new();
        for line in self.text.replace("\\\n", "").lines() {
            match (line.strip_prefix(prompt), exchanges.last_mut()) {
                _ if line.is_empty() => {}
                (Some(command), _) => exchanges.push(Exchange {
                    command: command.into(),
                    output: Vec::new(),
                }),
                (None, Some(last)) => last.output.push(line.into()),
                (None, None) => {}
            }
        }
        exchanges
    }
}

fn anchor(heading: &str) -> String {
    let is_kept = |c: &char| c.is_alphanumeric() || "-_ ".contains(*c);
    let kept = String::from_iter(heading.chars().filter(is_kept));
    kept.to_lowercase().replace(' ', "-")
}

pub fn root() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).expect("this is tests/manual")
}

/// The repository's files, from its root, without links and what builds write.
pub fn files() -> Vec<PathBuf> {
    let (mut dirs, mut files) = (vec![PathBuf::new()], Vec::new());
    while let Some(dir) = dirs.pop() {
        // A build that runs meanwhile may remove a folder.
        for entry in fs::read_dir(root().join(&dir))
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = entry.file_name().to_string_lossy().into_owned();
            match entry.file_type() {
                _ if name.starts_with('.') || name == "target" || name == "node_modules" => {}
                Ok(kind) if kind.is_dir() => dirs.push(dir.join(name)),
                Ok(kind) if kind.is_file() => files.push(dir.join(name)),
                _ => {}
            }
        }
    }
    files.sort();
    files
}

pub fn pages() -> Vec<Page> {
    let is_page = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "md");
    files()
        .into_iter()
        .filter(is_page)
        .map(Page::read)
        .collect()
}

/// Requires that `faults` finds none on any page, and one in each of the `planted` texts.
#[track_caller]
pub fn assert_sound(faults: impl Fn(&Page) -> Vec<String>, planted: &[&str]) {
    for markdown in planted {
        let page = Page::parse("docs/planted.md".into(), markdown);
        assert!(!faults(&page).is_empty(), "no fault is found in {markdown}");
    }
    let (pages, mut report) = (pages(), Vec::new());
    assert!(pages.len() > 2, "the pages are not found");
    for page in pages {
        let place = page.path.display();
        report.extend((faults(&page).iter()).map(|fault| format!("{place}: {fault}")));
    }
    assert!(report.is_empty(), "{}", report.join("\n"));
}
