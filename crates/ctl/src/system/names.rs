//! A list of account names that stays small with a million of them.

/// Each is followed by a line feed, which no name from an account file can hold.
#[derive(Default)]
pub struct Names(Vec<u8>);

impl Names {
    pub fn push(&mut self, name: &[u8]) {
        self.0.extend_from_slice(name);
        self.0.push(b'\n');
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// As they were added.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split_inclusive(|&byte| byte == b'\n').map(|line| &line[..line.len() - 1])
    }

    /// Each name once.
    pub fn sorted(&self) -> Vec<&[u8]> {
        let mut names: Vec<_> = self.iter().collect();
        names.sort();
        names.dedup();
        names
    }

    /// Those that are not in `others`.
    pub fn without(&self, others: &Self) -> Self {
        // Two lists from the same files are often the same, and then need no sorting.
        if self.0 == others.0 {
            return Self::default();
        }
        let others = others.sorted();
        self.iter().filter(|name| others.binary_search(name).is_err()).collect()
    }
}

impl<'a> FromIterator<&'a [u8]> for Names {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(list: I) -> Self {
        let mut names = Self::default();
        list.into_iter().for_each(|name| names.push(name));
        names
    }
}
