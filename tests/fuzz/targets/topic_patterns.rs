//! An input's pattern, a tenant's glob and a topic's name, a line each.

#![no_main]

#[path = "../../../host/kafka/src/pattern.rs"]
mod pattern;
#[path = "../../../host/kafka/src/subscription.rs"]
mod subscription;
#[path = "../../../host/fleet/src/grants/topics.rs"]
mod topics;
mod tenant {
    pub const FLEET_PREFIX: &str = "wasmill.";
}

use regex::RegexBuilder;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let [pattern, glob, name] = Vec::from_iter(text.lines())[..] else {
        return;
    };
    let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(1 << 16).build();
    let (pattern, globs) = (format!("^{pattern}"), [glob.to_owned()]);
    let is_granted = topics::check(&pattern, &globs, "read").is_ok();
    if subscription::check_name("topic", name, 249).is_ok()
        && let Ok(original) = compile(&pattern)
        && let Ok(portable) = pattern::portable(&pattern)
        && let Ok(portable) = compile(&format!("{portable}$"))
    {
        let is_read = original.is_match(name);
        assert_eq!(portable.is_match(name), is_read);
        assert!(!(is_granted && is_read) || topics::check(name, &globs, "read").is_ok());
    }
});
