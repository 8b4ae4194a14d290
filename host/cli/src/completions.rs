//! `wasmill completions`: a script that teaches a shell the commands.

use anyhow::Result;
use clap_complete::Shell;

use crate::terminal::say;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wasmill completions bash > ~/.local/share/bash-completion/completions/wasmill
  wasmill completions zsh > \"${fpath[1]}/_wasmill\"
  wasmill completions fish > ~/.config/fish/completions/wasmill.fish")]
pub struct Args {
    shell: Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "wasmill", &mut script);
    say!("{}", String::from_utf8(script)?.trim_end());
    Ok(())
}
