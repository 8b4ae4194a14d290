//! Whether a topic, or all that a pattern could match, lies within a tenant's globs.

use anyhow::{Result, bail, ensure};
use regex_syntax::hir::{HirKind, Look};

use crate::tenant::FLEET_PREFIX;

/// Kafka's own topics and the fleet's, which no grant includes.
const RESERVED: [&str; 2] = ["__", FLEET_PREFIX];

/// `topic` is a name, or a pattern that starts with `^`. `verb` is what the globs allow.
pub fn check(topic: &str, globs: &[String], verb: &str) -> Result<()> {
    let granted = || match globs {
        [] => format!("the tenant may {verb} no topic"),
        _ => format!("the tenant may {verb} only {}", globs.join(", ")),
    };
    if !topic.starts_with('^') {
        ensure!(
            !RESERVED.iter().any(|prefix| topic.starts_with(prefix)),
            "the topic `{topic}` is reserved, and no pipeline may {verb} it"
        );
        ensure!(
            globs.iter().any(|glob| matches(glob, topic)),
            "the topic `{topic}` is not granted: {}",
            granted()
        );
        return Ok(());
    }
    let start = literal_start(topic);
    // A glob that ends in `*` and matches a text matches all that starts with it.
    if !(globs.iter()).any(|glob| glob.ends_with('*') && matches(glob, &start)) {
        bail!(
            "the pattern `{topic}` could match topics that are not granted: {}. Start it with a granted prefix, and write each dot as `\\.`",
            granted()
        );
    }
    ensure!(
        !(RESERVED.iter()).any(|prefix| prefix.starts_with(&start) || start.starts_with(prefix)),
        "the pattern `{topic}` could match reserved topics: start it with a longer prefix"
    );
    Ok(())
}

/// `*` stands for any text.
fn matches(glob: &str, name: &str) -> bool {
    let Some((first, others)) = glob.split_once('*') else {
        return glob == name;
    };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let rest = name.strip_prefix(first).and_then(|rest| {
        (middle.split('*')).try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
    });
    rest.is_some_and(|rest| rest.ends_with(last))
}

/// A text that every name which the pattern matches starts with.
fn literal_start(pattern: &str) -> String {
    if let Ok(parsed) = regex_syntax::parse(pattern)
        && let HirKind::Concat(parts) = parsed.kind()
        && let [anchor, next, ..] = &parts[..]
        && let (HirKind::Look(Look::Start), HirKind::Literal(text)) = (anchor.kind(), next.kind())
    {
        return String::from_utf8_lossy(&text.0).into_owned();
    }
    String::new()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use wasmill_kafka::Subscription;

    use super::*;
    use crate::records::tests::seeded;

    fn allows(glob: &str, topic: &str) -> bool {
        check(topic, &[glob.into()], "read").is_ok()
    }

    #[test]
    fn a_glob_matches_whole_names_and_never_a_reserved_one() {
        for (glob, topic, allowed) in [
            ("acme.*", "acme.orders", true),
            ("acme.*", "acmeXorders", false),
            ("acme.*", "not.acme.orders", false),
            ("orders", "orders.clean", false),
            ("*.eu.*.v1", "a.eu.b.v1", true),
            ("a*a", "a", false),
            ("*", "anything", true),
            ("*", "wasmill.acme.control", false),
            ("*", "__consumer_offsets", false),
        ] {
            assert_eq!(allows(glob, topic), allowed, "{glob} {topic}");
        }
    }

    #[test]
    fn a_pattern_must_start_within_a_glob() {
        for pattern in [r"^acme\..*", r"^acme\.(eu|us)-", r"^acme[.]x+"] {
            assert!(allows("acme.*", pattern), "{pattern}");
        }
        for pattern in [r"^acme.x", r"^acme\.?", r"^acme\.|b", r"^(?i)acme\.", "^("] {
            assert!(!allows("acme.*", pattern), "{pattern}");
        }
        assert!(!allows("acme.orders", r"^acme\.orders"));
        assert!(!allows("*", "^.*") && !allows("*", "^was") && allows("*", "^orders"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..seeded() })]

        #[test]
        fn an_allowed_pattern_takes_in_no_topic_beyond_the_glob(
            pattern in r"\^a?b?([ab.|*?+]|\(a\|b\)|\{0\}|\[ab\]|\|\^a){0,4}",
            glob in r"a[b*]?\*",
            topics in proptest::collection::vec("[abc]{1,3}", 20),
        ) {
            if allows(&glob, &pattern) {
                let subscription = Subscription::new(&[pattern], Vec::new()).unwrap();
                for topic in topics {
                    prop_assert!(!subscription.includes(&topic) || matches(&glob, &topic));
                }
            }
        }
    }
}
