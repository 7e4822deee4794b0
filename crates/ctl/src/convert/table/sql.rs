//! The guarded `UPDATE` that converts one row of a live database. See docs/converting.md.

use clap::ValueEnum;
use yescrypt_core::{Bytes, Result, fault};
use yescrypt_protocol::Escaped;

/// A prime just under 2^28, and a multiplier, for the checksum that SQLite computes by itself.
const MODULUS: u64 = 268_435_399;
const MULTIPLIER: u64 = 48_271_013;

#[derive(ValueEnum, Clone, Copy, PartialEq, Eq)]
pub enum Database {
    #[value(alias = "postgresql")]
    Postgres,
    #[value(alias = "mariadb")]
    Mysql,
    #[value(alias = "sqlite3")]
    Sqlite,
}

/// The table that statements change. Its names are quoted already.
pub struct Statements {
    database: Database,
    table: String,
    id: String,
    password: String,
    /// A copy of the ids and passwords from before the input was read.
    snapshot: Option<String>,
}

impl Statements {
    pub fn new(
        database: Database,
        table: &str,
        [id, password]: &[Vec<u8>; 2],
        snapshot: Option<&str>,
    ) -> Result<Self> {
        let qualified = |name: &str| -> Result<String> {
            let parts = name.split('.').map(|part| identifier(database, part.as_bytes()));
            Ok(parts.collect::<Result<Vec<_>>>()?.join("."))
        };
        Ok(Self {
            database,
            table: qualified(table)?,
            id: identifier(database, id)?,
            password: identifier(database, password)?,
            snapshot: snapshot.map(qualified).transpose()?,
        })
    }

    /// What makes the client wait for a lock, and fail where a hash does not fit its column.
    pub fn prelude(&self) -> &'static str {
        match self.database {
            Database::Postgres => "\\set ON_ERROR_STOP on\n",
            Database::Mysql => "SET SESSION sql_mode = 'STRICT_ALL_TABLES';\n",
            Database::Sqlite => "PRAGMA busy_timeout = 60000;\n",
        }
    }

    /// Fails if the guard of a value would let a reader of the statement test guesses.
    pub fn check_guard(&self, is_salted: bool) -> Result<()> {
        if is_salted || self.snapshot.is_some() {
            return Ok(());
        }
        let fault = fault!(
            Refused,
            "it has too little salt, so a logged statement that knows it could be guessed against"
        );
        Err(fault.cure(
            "run `CREATE TABLE old AS SELECT id, password FROM ...`, dump that copy as the input, \
             give `--snapshot old`, and then drop the copy",
        ))
    }

    /// The statement that gives the row `id` the value `new`, if it still has the value `old`.
    pub fn update(&self, id: &[u8], old: &[u8], new: &[u8]) -> Bytes {
        let Self { table, password, .. } = self;
        let (row, guard) = (self.is_row(id), self.guard(id, old.trim_ascii_end()));
        let new = self.literal(new);
        // Clients run a last statement that was cut off. Without the CASE and the brackets, the
        // start of this one would set every row's password.
        let statement = format!(
            "UPDATE {table} SET {password} = CASE WHEN {row} THEN {new} ELSE {password} END \
             WHERE ({row} AND {guard});\n"
        );
        statement.into_bytes().into()
    }

    fn is_row(&self, id: &[u8]) -> String {
        let (column, text) = (&self.id, self.literal(id));
        let number = str::from_utf8(id).ok().and_then(|id| id.parse::<i64>().ok());
        if self.database != Database::Sqlite {
            return format!("{column} = {text}");
        }
        // A dump does not show an id's type, and SQLite holds 7, '7' and X'37' apart.
        let number = number.filter(|number| number.to_string().as_bytes() == id);
        let number = number.map_or(String::new(), |number| format!(", {number}"));
        format!("{column} IN ({text}, X'{}'{number})", base16ct::lower::encode_string(id))
    }

    /// A condition that the old value meets. Its 28 bits are fewer than a salt has, so that every
    /// guess at the password fits them under some salt.
    fn guard(&self, id: &[u8], old: &[u8]) -> String {
        let password = &self.password;
        if let Some(snapshot) = &self.snapshot {
            // MariaDB would otherwise take a change of letter case for no change.
            let exactly = if self.database == Database::Mysql { "BINARY " } else { "" };
            let row = self.is_row(id);
            return format!(
                "{exactly}{password} IN (SELECT c.{password} FROM {snapshot} AS c WHERE {row})"
            );
        }
        let digest = base16ct::lower::encode_string(&yescrypt_rom::sha256(old));
        let start = &digest[..7];
        // A column of fixed width pads its values with spaces.
        let trimmed = match self.database {
            Database::Postgres => format!("rtrim({password}::text, E' \\t\\r\\n')"),
            Database::Mysql => format!("REGEXP_REPLACE({password}, '[[:space:]]+$', '')"),
            Database::Sqlite => format!("rtrim({password}, char(32, 9, 13, 10))"),
        };
        match self.database {
            Database::Postgres => {
                format!("left(encode(sha256(convert_to({trimmed}, 'UTF8')), 'hex'), 7) = '{start}'")
            }
            Database::Mysql => format!("LEFT(SHA2({trimmed}, 256), 7) = '{start}'"),
            Database::Sqlite => {
                let step = |sum: u64, c: char| (sum * MULTIPLIER + u64::from(c)) % MODULUS;
                let sum = String::from_utf8_lossy(old).chars().fold(1, step);
                format!(
                    "(WITH RECURSIVE s(rest, sum) AS (SELECT {trimmed}, 1 UNION ALL SELECT \
                     substr(rest, 2), (sum * {MULTIPLIER} + unicode(rest)) % {MODULUS} FROM s \
                     WHERE rest <> '') SELECT sum FROM s WHERE rest = '') = {sum}"
                )
            }
        }
    }

    /// Text as a literal. It is all ASCII, so no client's encoding or quoting rules can change it.
    fn literal(&self, text: &[u8]) -> String {
        if text.iter().all(|&byte| (b' '..=b'~').contains(&byte) && !b"'\\".contains(&byte)) {
            return format!("'{}'", String::from_utf8_lossy(text));
        }
        let hex = base16ct::lower::encode_string(text);
        match (self.database, str::from_utf8(text)) {
            (Database::Postgres, Ok(text)) => {
                let escapes = text.chars().map(|c| format!("\\U{:08x}", u32::from(c)));
                format!("E'{}'", escapes.collect::<String>())
            }
            (Database::Postgres, Err(_)) => {
                let escapes = text.iter().map(|byte| format!("\\x{byte:02x}"));
                format!("E'{}'", escapes.collect::<String>())
            }
            (Database::Mysql, Ok(_)) => format!("_utf8mb4 X'{hex}'"),
            (Database::Mysql, Err(_)) => format!("X'{hex}'"),
            (Database::Sqlite, _) => format!("CAST(X'{hex}' AS TEXT)"),
        }
    }
}

fn identifier(database: Database, name: &[u8]) -> Result<String> {
    let is_plain = |c: char| !c.is_control() && !"\"`'\\;".contains(c);
    let Some(name) =
        str::from_utf8(name).ok().filter(|it| !it.is_empty() && it.chars().all(is_plain))
    else {
        let fault = fault!(Invalid, "`{}` cannot be the name of a table or column", Escaped(name));
        return Err(fault.cure("give names without quotes, and the input with its header"));
    };
    // SQLite would take a misspelt name in double quotes for a string.
    Ok(if database == Database::Postgres { format!("\"{name}\"") } else { format!("`{name}`") })
}
