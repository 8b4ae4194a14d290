//! How each language becomes a component.

mod c;
mod go;
mod javascript;
mod python;
mod rust;

use anyhow::Result;

use crate::Language;
use crate::project::Project;

pub fn build(project: &Project) -> Result<Vec<u8>> {
    match project.language {
        Language::Rust => rust::build(project),
        Language::JavaScript | Language::TypeScript => javascript::build(project),
        Language::Python => python::build(project),
        Language::Go => go::build(project),
        Language::C => c::build(project),
    }
}
