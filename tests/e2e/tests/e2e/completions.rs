//! The completion script, in a real shell.

use std::process::Command;

use wasmill_e2e::{Run, wasmill};

/// Calls whichever function the script has registered, as bash does on a tab.
const PRESS_TAB: &str = r#"
source <("$0" completions bash)
[[ $(complete -p wasmill) =~ -F\ ([^ ]+) ]]
COMP_WORDS=(wasmill "$@")
COMP_CWORD=$#
"${BASH_REMATCH[1]}" wasmill "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"
echo "${COMPREPLY[*]}"
"#;

#[test]
fn bash_completes_commands_their_verbs_flags_and_values() {
    for (typed, offered) in [
        ("dead", "dead-letters"),
        ("dead-letters rep", "replay"),
        ("dead-letters replay --dry", "--dry-run"),
        ("offsets res", "reset"),
        ("run --until", "--until-end"),
        ("run --log-format j", "json"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", PRESS_TAB]).arg(wasmill().get_program());
        let exit = Run::start(bash.args(typed.split(' '))).wait();
        assert_eq!(
            (exit.stdout.trim(), &*exit.stderr),
            (offered, ""),
            "{typed}"
        );
    }
}
