//! `kgdial completions`.

use clap::CommandFactory;
use clap_complete::Shell;
use kgdial::Result;

use super::{Cli, output};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kgdial completions bash > ~/.local/share/bash-completion/completions/kgdial
  kgdial completions zsh > ~/.zfunc/_kgdial
  kgdial completions fish > ~/.config/fish/completions/kgdial.fish")]
pub struct Arguments {
    /// The shell to write for
    shell: Shell,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    // The library panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), "kgdial", &mut script);
    output::verbatim(String::from_utf8_lossy(&script).trim_end())
}
