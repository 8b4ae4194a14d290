//! Links, and the code that the pages quote.

use std::fs;
use std::path::Path;

use wasmill_manual::{Page, assert_sound, files, pages, root};

/// Each name for a block of code, and its files' ending.
const LANGUAGES: &[(&str, &str)] = &[
    ("c", "c"),
    ("go", "go"),
    ("java", "java"),
    ("js", "js"),
    ("python", "py"),
    ("rust", "rs"),
    ("ts", "ts"),
    ("wit", "wit"),
];

fn leads_somewhere(page: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let has_anchor = |page: &Page| page.anchors.iter().any(|known| known == anchor);
    let path = page.path.with_file_name("").join(file);
    match file {
        _ if link.starts_with("https://") => true,
        "" => has_anchor(page),
        _ => root().join(&path).exists() && (anchor.is_empty() || has_anchor(&Page::read(path))),
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let broken = |page: &Page| {
        let broken = (page.links.iter()).filter(|link| !leads_somewhere(page, link));
        broken.map(|link| format!("{link} leads nowhere")).collect()
    };
    let planted = [
        "[a](absent.md)",
        "![a](absent.png)",
        "[a](handlers.md#absent)",
        "# One\n[a](#two)",
        "| a |\n|---|\n| [a](../absent) |",
    ];
    assert_sound(broken, &planted);
}

#[test]
fn the_readme_leads_to_every_page() {
    let links = Page::read("README.md").links;
    for page in pages().iter().filter(|page| page.path.starts_with("docs")) {
        let path = page.path.display().to_string();
        assert!(links.contains(&path), "README.md does not link to {path}");
    }
}

/// The pages that a text names by their paths, and that are not there.
fn absent_pages(text: &str) -> Vec<String> {
    let is_name = |c: char| c.is_ascii_lowercase() || c == '-';
    let names = (text.split("docs/").skip(1)).filter_map(|rest| rest.split_once(".md"));
    let names = names.filter(|(name, _)| name.chars().all(is_name));
    let paths = names.map(|(name, _)| format!("docs/{name}.md"));
    paths.filter(|path| !root().join(path).exists()).collect()
}

#[test]
fn code_and_messages_name_only_pages_that_exist() {
    assert_eq!(
        absent_pages("docs/handlers.md, docs/absent.md"),
        ["docs/absent.md"]
    );
    for file in files()
        .iter()
        .filter(|file| !file.starts_with("tests/manual"))
    {
        let text = fs::read_to_string(root().join(file)).unwrap_or_default();
        assert_eq!(absent_pages(&text), [""; 0], "in {}", file.display());
    }
}

/// Without indentation and line breaks, which a formatter may choose otherwise.
fn squeezed(code: &str) -> String {
    code.split_whitespace().collect()
}

/// A block with a title is the tutorial's, which builds it.
#[test]
fn every_snippet_is_part_of_a_file_that_is_compiled() {
    let read = |path: &Path| {
        let ending = path.extension()?;
        let (language, _) = LANGUAGES.iter().find(|(_, known)| ending == *known)?;
        Some((
            *language,
            squeezed(&fs::read_to_string(root().join(path)).ok()?),
        ))
    };
    let mut files = files();
    files.retain(|file| !file.starts_with("tests/manual"));
    let sources = Vec::from_iter(files.iter().filter_map(|path| read(path)));
    let names = Vec::from_iter(LANGUAGES.iter().map(|&(name, _)| name));
    let strays = |page: &Page| {
        let is_built = page.path.ends_with("tutorial.md");
        let strays = page.blocks_in(&names).filter(|block| {
            let code = squeezed(&block.text);
            let mut own = sources.iter().filter(|(name, _)| *name == block.language);
            !(is_built && block.title.is_some() || own.any(|(_, text)| text.contains(&code)))
        });
        Vec::from_iter(strays.map(|block| format!("no source file has this:\n{}", block.text)))
    };
    let planted = [
        "```rust\nwasmill_sdk::handler!(misspelt);\n```",
        "```python title=\"handler.py\"\nreturn forwards()\n```",
    ];
    assert_sound(strays, &planted);
}
