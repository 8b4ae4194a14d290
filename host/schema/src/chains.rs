//! Bounds how many subschemas of a JSON Schema can be entered, one within another, for one value.
//!
//! Any part of a document can be referred to, so all that looks like a keyword is taken for one.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

/// With one of these, a subschema can be referred to with no pointer.
const ANCHORS: [&str; 5] = ["$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor"];

/// A chain is of subschemas that each apply to the value of the one that they lie in.
#[derive(Default)]
pub struct Chains {
    longest: usize,
    /// The sum over those that end in a reference.
    linked: usize,
    /// For each subschema, its longest chain to a reference, summed by the subschema's name.
    /// Documents and anchored subschemas have none.
    onward: HashMap<Option<String>, usize>,
    /// The last step of each reference.
    targets: HashSet<String>,
}

impl Chains {
    pub fn add(&mut self, document: &Value) {
        self.visit(document, None, 1, false);
    }

    /// No value passes a reference twice, nor a target. The smaller of the two bounds holds.
    pub fn most(&self) -> usize {
        let by_references = self.linked + self.longest;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        // An escaped step could be any name.
        if !self.targets.iter().all(|step| step.bytes().all(is_plain)) {
            return by_references;
        }
        let onward = (self.onward.iter())
            .filter(|(name, _)| name.as_ref().is_none_or(|name| self.targets.contains(name)))
            .map(|(_, length)| length);
        // Only the first chain can start elsewhere, and only the last can end elsewhere.
        by_references.min(onward.sum::<usize>() + 2 * self.longest)
    }

    /// `value` is the last of a chain of `length`. Returns the length at which that chain can end in
    /// a reference, at most.
    fn visit(
        &mut self,
        value: &Value,
        name: Option<&str>,
        length: usize,
        is_holder: bool,
    ) -> Option<usize> {
        self.longest = self.longest.max(length);
        let mut end = None;
        for item in value.as_array().into_iter().flatten() {
            end = end.max(self.visit(item, Some("0"), length, false));
        }
        for (key, member) in value.as_object().into_iter().flatten() {
            let key = key.as_str();
            let holds = matches!(key, "dependencies" | "dependentSchemas");
            let applies = matches!(
                key,
                "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else"
            );
            if matches!(key, "$ref" | "$dynamicRef" | "$recursiveRef") {
                self.linked += length;
                end = end.max(Some(length));
                let fragment = member.as_str().and_then(|url| url.split_once('#'));
                let step = fragment.and_then(|(_, pointer)| pointer.rsplit('/').next());
                self.targets.extend(step.map(name_of));
            }
            if holds || applies || is_holder {
                end = end.max(self.visit(member, Some(key), length + 1, holds));
            } else {
                self.visit(member, Some(key), 1, false);
            }
        }
        if let (Some(end), Some(object)) = (end, value.as_object()) {
            let name = name.filter(|_| !ANCHORS.iter().any(|key| object.contains_key(*key)));
            *self.onward.entry(name.map(name_of)).or_default() += end + 1 - length;
        }
        end
    }
}

/// An index has many spellings, so all indexes have one name.
fn name_of(step: &str) -> String {
    step.parse::<usize>().map_or(step, |_| "0").into()
}
