//! Running pam-auth-update on a copy, where no login sees what it writes.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use yescrypt_core::Result;
use yescrypt_core::files::io_fault;

use super::debconf;
use super::layout::{Layout, STACKS, bytes_of, stack_file, state_file};
use crate::pam::profiles;
use crate::system::process::run_tool;

const FOLDER: &str = "/run/yescrypt-switch";

/// A root of its own, which is removed on drop.
struct Stage(PathBuf);

impl Drop for Stage {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
        let _ = fs::remove_dir(FOLDER);
    }
}

impl Stage {
    fn fill(&self, layout: &Layout) -> io::Result<()> {
        let root = &self.0;
        let _ = fs::remove_dir_all(root);
        for folder in ["etc/pam.d", "var/lib/pam", "usr/share"] {
            DirBuilder::new().recursive(true).mode(0o700).create(root.join(folder))?;
        }
        symlink(profiles::FOLDER, root.join("usr/share/pam-configs"))?;
        for (name, pair) in STACKS.iter().zip(&layout.0) {
            fs::write(stack_file(root, name), bytes_of(&pair.stack))?;
            fs::write(state_file(root, name), bytes_of(&pair.state))?;
        }
        // A profile that it has not seen would be enabled along with ours.
        let seen: String = profiles::all().into_iter().map(|it| it.name + "\n").collect();
        fs::write(state_file(root, "seen"), seen)?;
        let database =
            |name| format!("\nName: {name}\nDriver: File\nFilename: {}/{name}\n", root.display());
        let settings = "Config: answers\nTemplates: templates\n".to_owned();
        fs::write(root.join("debconf"), settings + &database("answers") + &database("templates"))
    }
}

/// What `program` makes of `layout`. It leaves alone one that has rules it does not know.
pub fn run(program: &Path, arguments: &[String], layout: &Layout) -> Result<Layout> {
    // Named for this process: the child of one that was killed may still be writing to its own.
    let stage = Stage(Path::new(FOLDER).join(std::process::id().to_string()));
    stage.fill(layout).map_err(|error| io_fault("write", &stage.0, &error))?;
    let mut command = debconf::unattended(program);
    command.env("DEBCONF_SYSTEMRC", stage.0.join("debconf")).env_remove("DPKG_ROOT");
    run_tool(command.arg("--root").arg(&stage.0).args(arguments))?;
    Layout::read(&stage.0)
}
