//! Finding what each file of a crate imports from the others.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree, Visibility};

use crate::graph::{Imports, Module};

/// The paths that one file names.
#[derive(Default)]
struct File {
    paths: Vec<Vec<String>>,
    /// What it passes on with `pub use`, by name.
    exports: BTreeMap<String, Vec<String>>,
}

impl File {
    fn add(&mut self, tree: &UseTree, mut path: Vec<String>, public: bool) {
        let (item, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add(&step.tree, path, public);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add(tree, path.clone(), public));
            }
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(item) => (&item.ident, &item.ident),
            UseTree::Rename(item) => (&item.ident, &item.rename),
        };
        path.push(item.to_string());
        if public {
            self.exports.insert(name.to_string(), path.clone());
        }
        self.paths.push(path);
    }
}

impl Visit<'_> for File {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add(&item.tree, Vec::new(), !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(path.segments.iter().map(|step| step.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    // Modules within a file are its tests, and `pub(super)` imports nothing.
    fn visit_item_mod(&mut self, _: &ItemMod) {}
    fn visit_visibility(&mut self, _: &Visibility) {}
}

type Files = BTreeMap<Module, File>;

fn read(folder: &Path, module: &Module, files: &mut Files) -> Result<(), Box<dyn Error>> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let is_parent = ["lib", "main", "mod"].contains(&name.as_str());
        let own = if is_parent { module.clone() } else { [module.clone(), vec![name]].concat() };
        if path.is_dir() {
            read(&path, &own, files)?;
        } else {
            files.entry(own).or_default().visit_file(&syn::parse_file(&fs::read_to_string(path)?)?);
        }
    }
    Ok(())
}

/// The file that defines what `from` calls `path`, if it is in this crate.
fn resolve(files: &Files, from: &Module, path: &[String]) -> Option<Module> {
    let mut at = from.clone();
    for (depth, step) in path.iter().enumerate() {
        let child = [&at[..], std::slice::from_ref(step)].concat();
        match step.as_str() {
            "crate" => at.clear(),
            "super" => _ = at.pop(),
            "self" => (),
            _ if files.contains_key(&child) => at = child,
            _ if depth == 0 => return None,
            name => {
                let export = files.get(&at)?.exports.get(name).filter(|path| path.len() > 1);
                return export.map_or(Some(at.clone()), |path| resolve(files, &at, path));
            }
        }
    }
    Some(at)
}

/// All imports between the files under `folder`.
pub fn imports(folder: &Path) -> Result<Imports, Box<dyn Error>> {
    let (mut files, mut imports) = (Files::new(), Imports::new());
    read(folder, &Module::new(), &mut files)?;
    for (from, file) in &files {
        for to in file.paths.iter().filter_map(|path| resolve(&files, from, path)) {
            imports.insert((from.clone(), to));
        }
    }
    Ok(imports)
}
