//! The findings of `status`.

use yescrypt_core::Fault;

use super::theft::Verdicts;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Ok,
    /// Unwise, but nobody is kept out or let in by it.
    Warning,
    Fault,
}

impl Level {
    pub fn fault_if(needed: bool) -> Self {
        if needed { Self::Fault } else { Self::Warning }
    }

    pub fn word(self) -> &'static str {
        ["ok", "warning", "fault"][self as usize]
    }
}

pub struct Finding {
    pub topic: &'static str,
    pub level: Level,
    pub text: String,
    pub cure: Option<String>,
}

pub struct Report {
    pub findings: Vec<Finding>,
    /// Whether all that a login and a boot would do has been tried.
    pub is_certain: bool,
    /// What a thief could guess, if that could be found out.
    pub theft: Option<Verdicts>,
}

impl Report {
    pub fn new() -> Self {
        Self { findings: Vec::new(), is_certain: true, theft: None }
    }

    pub fn is_good(&self) -> bool {
        self.findings.iter().all(|finding| finding.level != Level::Fault)
    }

    pub fn ok(&mut self, topic: &'static str, text: impl ToString) {
        self.findings.push(Finding { topic, level: Level::Ok, text: text.to_string(), cure: None });
    }

    pub fn bad(
        &mut self,
        topic: &'static str,
        level: Level,
        text: impl ToString,
        cure: impl ToString,
    ) {
        // `import` loads no ROM, so by itself it may leave logins failing.
        let cure = cure.to_string().replace("import FILE`", "import FILE && yescryptctl rom load`");
        self.findings.push(Finding { topic, level, text: text.to_string(), cure: Some(cure) });
    }

    pub fn add(&mut self, topic: &'static str, level: Level, fault: Fault) {
        self.bad(topic, level, fault.cause, fault.cure.as_deref().unwrap_or("correct that"));
    }

    pub fn extend(
        &mut self,
        topic: &'static str,
        level: Level,
        faults: impl IntoIterator<Item = Fault>,
    ) {
        faults.into_iter().for_each(|fault| self.add(topic, level, fault));
    }

    /// Says what could not be tried.
    pub fn doubt(&mut self, topic: &'static str, fault: Fault) {
        self.is_certain = false;
        self.add(topic, Level::Warning, fault);
    }
}
