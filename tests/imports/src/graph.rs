//! The rules for imports.

use std::collections::{BTreeMap, BTreeSet};

/// A file, by its path of module names. The crate's root is empty.
pub type Module = Vec<String>;
/// Who imports from whom.
pub type Imports = BTreeSet<(Module, Module)>;

/// Every broken rule. `layers` names the crate's top modules, lowest first, or is empty.
pub fn complaints(imports: &Imports, layers: &[&str]) -> Vec<String> {
    let mut complaints = BTreeSet::new();
    // An import counts between the two siblings that hold its ends, so folders get no circles.
    let mut siblings: BTreeMap<&[String], BTreeSet<&[String]>> = BTreeMap::new();
    for (from, to) in imports {
        let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        if shared == from.len() {
            continue;
        }
        if shared == to.len() || shared == 0 && is_upward(&from[0], &to[0], layers) {
            complaints.insert(format!("{} imports upwards from {}", shown(from), shown(to)));
        } else {
            siblings.entry(&from[..=shared]).or_default().insert(&to[..=shared]);
        }
    }
    for start in siblings.keys() {
        let (mut seen, mut next) = (BTreeSet::new(), vec![*start]);
        while let Some(module) = next.pop() {
            next.extend(siblings.get(module).into_iter().flatten().filter(|to| seen.insert(**to)));
        }
        if seen.contains(start) {
            complaints.insert(format!("{} is in a circle of imports", shown(start)));
        }
    }
    complaints.into_iter().collect()
}

/// A module that the list lacks counts as upward, so that the list stays whole.
fn is_upward(from: &str, to: &str, layers: &[&str]) -> bool {
    let height = |name: &str| layers.iter().position(|layer| *layer == name);
    !layers.is_empty() && height(from).zip(height(to)).is_none_or(|(from, to)| from < to)
}

fn shown(module: &[String]) -> String {
    if module.is_empty() { "the crate's root".into() } else { module.join("::") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(imports: &str, layers: &[&str]) -> Vec<String> {
        let module = |path: &str| path.split_terminator('/').map(String::from).collect();
        let pairs = imports.split(' ').filter_map(|pair| pair.split_once('>'));
        complaints(&pairs.map(|(from, to)| (module(from), module(to))).collect(), layers)
    }

    #[test]
    fn circles_of_files_and_of_folders() {
        assert!(check("a>b b>c a>c a>a/x a/x>a/y", &[]).is_empty());
        assert_eq!(check("a>b b>c c>a d>a", &[]).len(), 3);
        assert_eq!(check("a/x>b/x b/y>a/y", &[]).len(), 2);
    }

    #[test]
    fn upward_imports() {
        assert_eq!(check("a/x>a", &[]), ["a::x imports upwards from a"]);
        assert_eq!(check("low>high/x", &["low", "high"]), ["low imports upwards from high::x"]);
        assert!(check("high/x>low", &["low", "high"]).is_empty());
    }
}
