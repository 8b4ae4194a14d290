//! A pattern of topics, in a form that every engine reads alike.
//!
//! Three of them judge a pattern: the regex crate here, the C library's POSIX engine in a classic
//! client, and RE2 in a broker under KIP-848. POSIX takes `\d` for the letter, so a member would
//! be granted nothing, and say nothing.

use anyhow::{Result, bail, ensure};
use regex_syntax::hir::{Class, Hir, HirKind, Look};

/// All that a topic's name can hold. The dash is last, where a bracket takes it literally.
pub const ALPHABET: &str = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz._-";
/// No name holds this, and not every POSIX engine takes an empty group or bracket.
const NOTHING: &str = "/";
/// The C library writes each repetition out, and then takes memory by the square of the result.
const MAX_UNROLLED: usize = 2000;

/// Matches the whole of just those names in which `pattern` finds a match.
pub fn portable(pattern: &str) -> Result<String> {
    let parsed = regex_syntax::parse(pattern)?;
    ensure!(
        unrolled(&parsed) <= MAX_UNROLLED,
        "with its repetitions written out, it has over {MAX_UNROLLED} parts"
    );
    let is_anchored = parsed.properties().look_set_prefix().contains(Look::Start);
    let lead = if is_anchored { "" } else { ".*" };
    Ok(format!("^{lead}({}).*", write(&parsed)?))
}

fn unrolled(part: &Hir) -> usize {
    let inner = (part.kind().subs().iter().map(unrolled)).fold(0, usize::saturating_add);
    match part.kind() {
        HirKind::Literal(text) => text.0.len(),
        HirKind::Repetition(repeated) => {
            let copies = repeated.max.unwrap_or(repeated.min.saturating_add(1));
            inner.saturating_mul(copies as usize).saturating_add(1)
        }
        _ => inner.max(1),
    }
}

fn write(part: &Hir) -> Result<String> {
    let each = |parts: &[Hir]| parts.iter().map(write).collect::<Result<Vec<_>>>();
    Ok(match part.kind() {
        HirKind::Empty => format!("{NOTHING}?"),
        HirKind::Literal(text) => {
            let only = |&byte: &u8| one_of(|c| c == char::from(byte));
            text.0.iter().map(only).collect()
        }
        HirKind::Class(Class::Unicode(class)) => {
            one_of(|c| (class.iter()).any(|range| (range.start()..=range.end()).contains(&c)))
        }
        HirKind::Class(Class::Bytes(class)) => one_of(|c| {
            (class.iter()).any(|range| (range.start()..=range.end()).contains(&(c as u8)))
        }),
        HirKind::Look(Look::Start | Look::StartLF | Look::StartCRLF) => "^".into(),
        HirKind::Look(Look::End | Look::EndLF | Look::EndCRLF) => "$".into(),
        HirKind::Look(_) => bail!("Kafka cannot match a word boundary: write the separator out"),
        HirKind::Repetition(repeated) => {
            let most = repeated.max.map_or(String::new(), |most| most.to_string());
            format!("({}){{{},{most}}}", write(&repeated.sub)?, repeated.min)
        }
        HirKind::Capture(group) => write(&group.sub)?,
        HirKind::Concat(parts) => each(parts)?.concat(),
        HirKind::Alternation(parts) => format!("({})", each(parts)?.join("|")),
    })
}

fn one_of(is_member: impl Fn(char) -> bool) -> String {
    let members: String = ALPHABET.chars().filter(|&c| is_member(c)).collect();
    match members.as_str() {
        "" => NOTHING.into(),
        ALPHABET => ".".into(),
        one if one.len() == 1 && one != "." => members,
        _ => format!("[{members}]"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use regex::Regex;

    use super::*;

    #[test]
    fn repetitions_are_counted_as_the_c_library_writes_them_out() {
        assert!(portable(r"^acme\.[a-z]{1,249}(-\d+){0,9}").is_ok());
        let doubled = format!("^{}a{}", "(".repeat(20), ")+".repeat(20));
        for pattern in ["^(a?){30000}", "^(a{0,300}){0,300}", &doubled] {
            let error = portable(pattern).unwrap_err().to_string();
            assert!(error.contains("over 2000 parts"), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(10), ..Default::default() })]

        #[test]
        fn it_takes_in_the_same_names_and_needs_no_escape(
            pattern in r"\^([ab1.|$é]|a[*?+]|\\[dDw.]|\(\?i\)|\(a\|\)|\[\^a\]|1\{2\}|b\+\?){0,5}",
            names in vec("[abA1._-]{1,4}", 30),
        ) {
            let written = portable(&pattern).unwrap();
            prop_assert!(!written.contains('\\') && !written.contains("(?"));
            let whole = Regex::new(&format!("{written}$")).unwrap();
            let original = Regex::new(&pattern).unwrap();
            for name in names {
                prop_assert_eq!(whole.is_match(&name), original.is_match(&name));
            }
        }
    }
}
