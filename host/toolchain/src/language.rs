//! The languages, and how each one's projects are laid out.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    Rust,
    JavaScript,
    TypeScript,
    Python,
    Go,
    C,
}

pub(crate) struct Layout {
    pub name: &'static str,
    /// The file that marks a project of this language.
    pub marker: &'static str,
    /// Embedded folders.
    pub template: &'static str,
    pub sdk: &'static str,
    /// How the names of source files end.
    pub sources: &'static [&'static str],
}

impl Language {
    pub const ALL: [Self; 6] = [
        Self::Rust,
        Self::JavaScript,
        Self::TypeScript,
        Self::Python,
        Self::Go,
        Self::C,
    ];

    /// As `--lang` takes it.
    pub fn name(self) -> &'static str {
        self.layout().name
    }

    pub(crate) fn layout(self) -> Layout {
        match self {
            Self::Rust => Layout {
                name: "rust",
                marker: "Cargo.toml",
                template: "rust/template",
                sdk: "rust/sdk",
                sources: &[".rs", "Cargo.toml"],
            },
            Self::JavaScript => Layout {
                name: "js",
                marker: "handler.js",
                template: "js/template",
                sdk: "js/sdk",
                sources: &[".js", ".mjs", ".cjs", ".ts", ".json"],
            },
            Self::TypeScript => Layout {
                name: "ts",
                marker: "handler.ts",
                template: "js/template-ts",
                ..Self::JavaScript.layout()
            },
            Self::Python => Layout {
                name: "python",
                marker: "handler.py",
                template: "python/template",
                sdk: "python/sdk",
                sources: &[".py", "requirements.txt"],
            },
            Self::Go => Layout {
                name: "go",
                marker: "go.mod",
                template: "go/template",
                sdk: "go/sdk",
                sources: &[".go", "go.mod"],
            },
            Self::C => Layout {
                name: "c",
                marker: "handler.c",
                template: "c/template",
                sdk: "c/sdk",
                sources: &[".c", ".h"],
            },
        }
    }
}

impl FromStr for Language {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        (Self::ALL.into_iter().find(|known| known.name() == name))
            .with_context(|| format!("choose one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
