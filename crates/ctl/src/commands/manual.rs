//! The manual page and the shell completions, from the definitions in `args`.

use std::io;

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use textwrap::{Options, WordSplitter::NoHyphenation};
use yescrypt_core::{Result, fault};

use super::args::Cli;
use crate::ui::output::deliver;

/// The page, with a line `@COMMANDS@` where the commands go.
const FRAME: &str = include_str!("../../yescryptctl.8.in");

pub fn generate(what: &str) -> Result<()> {
    let mut command = Cli::command().disable_help_subcommand(what == "man");
    if what == "man" {
        let commands = sections(&command.disable_help_flag(true), "")?;
        return deliver(FRAME.replace("@COMMANDS@\n", &commands));
    }
    let shell: Shell = what.parse().or(Err(fault!(Invalid, "give `man` or a shell")))?;
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "yescryptctl", &mut script);
    deliver(script)
}

/// A subsection for each command. clap_mangen would give each a page, so its headings go.
fn sections(parent: &Command, prefix: &str) -> io::Result<String> {
    let mut text = String::new();
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = format!("{prefix}{}", command.get_name());
        if command.has_subcommands() {
            text += &sections(command, &format!("{name} "))?;
            continue;
        }
        let (page, mut roff) = (Man::new(command.clone().disable_help_flag(true)), Vec::new());
        page.render_description_section(&mut roff)?;
        page.render_options_section(&mut roff)?;
        text += &format!(".SS {name}\n");
        // A folded line must not pass for a request.
        let folding = Options::new(78).subsequent_indent("\\&").word_splitter(NoHyphenation);
        for line in String::from_utf8_lossy(&roff).lines().filter(|line| !line.starts_with(".SH")) {
            text += &(textwrap::fill(line, &folding) + "\n");
        }
    }
    Ok(text)
}
