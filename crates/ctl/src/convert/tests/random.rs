//! What must hold of any table, checked on seeded random ones.

use fastrand::Rng;

use super::site::*;

/// A field, and the place in [`Converted::counts`] that it must be counted in.
fn random_field(rng: &mut Rng, protected: &str) -> (String, usize) {
    let salt: String = (0..8).map(|_| rng.alphanumeric()).collect();
    let lock = rng.choice(["", "", "", "!", "*LK*"]).unwrap();
    match rng.u8(..9) {
        0 => (format!("{lock}{}", old(&format!("$1${salt}"))), 0),
        1 => (format!("{{CRYPT}}{lock}{}", old(&format!("$5$rounds=1000${salt}"))), 0),
        2 => (format!("{lock}{}", old(&format!("{{SSHA}}{salt}"))), 0),
        3 => (old("{SHA}"), 0),
        4 => (format!("{lock}{}", old(&format!("$y$j1/${salt}{salt}{salt}"))), 0),
        5 => (format!("{lock}{protected}"), 1),
        6 => (lock.into(), 2),
        7 => (format!("$1${salt}$short"), 3),
        _ => (salt, 3),
    }
}

fn random_text(rng: &mut Rng, hash: &str) -> String {
    let pieces = ["a", " ", ",", ";", "\t", "\"", "\n", "\r\n", "\u{e9}", "\\", "$6$", ":", hash];
    (0..rng.usize(..5)).map(|_| *rng.choice(&pieces).unwrap()).collect()
}

fn random_table(rng: &mut Rng, protected: &str) -> (String, Options, [u64; 4]) {
    let (kind, line_break) = (rng.u8(..6), rng.choice(["\n", "\r\n"]).unwrap());
    let (delimiter, decoy) = (rng.choice([",", ";", "\t"]).unwrap(), old("$1$decoy"));
    let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
    let (mut lines, mut counts) = (Vec::new(), [0; 4]);
    for id in 0..rng.u32(1..12) {
        let (field, place) = random_field(rng, protected);
        let note = quoted(&random_text(rng, &decoy));
        lines.push(match kind {
            0 if field.is_empty() => "!".into(),
            0 => field,
            1 => format!("user{id}:{field}:{id}::{decoy}"),
            2 if place < 2 && !field.contains('{') => {
                format!("dn: uid={id}{line_break}userPassword: {{CRYPT}}{field}{line_break}")
            }
            2 => format!("dn: uid={id}{line_break}userPassword: {field}{line_break}"),
            3 => [id.to_string(), note, quoted(&field)].join(delimiter),
            _ => [id.to_string(), note, field].join(delimiter),
        });
        counts[place] += 1;
        if rng.u8(..8) == 0 {
            lines.push(String::new());
        }
    }
    let options = match kind {
        0..=2 => format([Format::Lines, Format::Passwd, Format::Ldif][usize::from(kind)]),
        _ => {
            lines.insert(0, ["id", "\"note\"", "Password"].join(delimiter));
            column("password")
        }
    };
    let start = rng.choice(["", "\u{feff}"]).unwrap();
    (format!("{start}{}{line_break}", lines.join(line_break)), options, counts)
}

#[test]
fn each_record_has_one_outcome_an_undo_gives_the_input_and_a_second_run_changes_nothing() {
    let protected = run(protect("web"), &old("$1$other"), &Options::default()).text;
    for seed in 0..200 {
        let (input, options, counts) = random_table(&mut Rng::with_seed(seed), &protected);
        let first = run(protect("web"), &input, &options);
        assert_eq!(first.counts(), counts, "seed {seed}: {input:?}\n{}", first.left);
        assert_eq!(first.left.lines().count() as u64, counts[3], "seed {seed}");
        let rehearsed = stream(protect("web"), input.as_bytes(), &options).unwrap().rehearse();
        assert_eq!(rehearsed.unwrap().counts, first.counts, "seed {seed}");

        let second = run(protect("web"), &first.text, &options);
        assert_eq!((&second.text, second.counts.converted), (&first.text, 0), "seed {seed}");
        let undone = run(undo(&input, &options), &first.text, &options);
        assert_eq!((undone.text, undone.counts.converted), (input, counts[0]), "seed {seed}");
    }
}
