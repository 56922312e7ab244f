//! The database's schema, and adding rows to it.

use crate::export::columns::{Cell, Type};
use crate::export::event::{Event, EventKind};
use crate::export::tables::TABLES;
use anyhow::Result;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, ToSql, params_from_iter};
use rustc_hash::FxHashMap;
use std::path::Path;

/// Whether rocpd has no table for it. It then gets `ringtrace_NAME`, with the columns of its Parquet
/// files.
pub(super) fn has_own_table(kind: EventKind) -> bool {
    use EventKind::*;
    match kind {
        Kernel | Copy | Alloc | Scratch | Calls(_) | Marker | Counter => false,
        Fields(_) | Migration | CodeObject | Unfinished | Dropped | Window | Other => true,
    }
}

/// Beyond this much memory, the ids of strings are asked of the database again.
const MAX_CACHED_BYTES: usize = 16 << 20;

/// What the SQL files' placeholders stand for.
const PHRASES: [(&str, &str); 7] = [
    ("{row}", "id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{guid}'"),
    (
        "{owner}",
        "nid INTEGER REFERENCES rocpd_info_node, pid INTEGER REFERENCES rocpd_info_process",
    ),
    ("{extdata}", "extdata TEXT NOT NULL DEFAULT '{}'"),
    (
        "{launch}",
        "submitted INTEGER, timing TEXT, range_id INTEGER, graph INTEGER, graph_node INTEGER",
    ),
    ("{ids}", "e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id"),
    ("{origin}", "p.hostname, p.rank, p.simulated"),
    (
        "{agent}",
        "a.absolute_index AS agent_abs_index, a.logical_index AS agent_log_index, \
         a.type_index AS agent_type_index, a.type AS agent_type",
    ),
];

impl ToSql for Cell<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Real(real) => ValueRef::Real(*real),
            cell => cell.integer().map_or(ValueRef::Null, ValueRef::Integer),
        }))
    }
}

/// Adds a row, given as `column: value` pairs, and returns its id.
macro_rules! insert {
    ($database:expr, $table:literal { $first:ident: $value:expr $(, $column:ident: $values:expr)* $(,)? }) => {
        $database.insert(
            concat!(
                "INSERT INTO ", $table, " (", stringify!($first), $(", ", stringify!($column),)*
                ") VALUES (:", stringify!($first), $(", :", stringify!($column),)* ")"
            ),
            rusqlite::params![$value $(, $values)*],
        )
    };
}
pub(super) use insert;

pub(super) struct Database {
    connection: Connection,
    strings: FxHashMap<String, i64>,
    string_bytes: usize,
    own_inserts: FxHashMap<EventKind, String>,
}

impl Database {
    pub(super) fn create(path: &Path) -> Result<Self> {
        // An absolute path is never taken for a URI.
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        let connection = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
        connection.set_prepared_statement_cache_capacity(64);
        // A failure discards the whole file, so there is nothing to roll back to.
        connection.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF;
             PRAGMA cache_size = -32000; BEGIN",
        )?;
        // Short, since every row repeats it.
        let guid = format!("{:08x}", ringtrace_trace::random_id() as u32);
        for text in [include_str!("tables.sql"), include_str!("views.sql")] {
            let phrases = PHRASES.into_iter().chain([("{guid}", guid.as_str())]);
            let sql = phrases.fold(text.to_owned(), |sql, (mark, words)| sql.replace(mark, words));
            connection.execute_batch(&sql)?;
        }
        let own = TABLES.iter().map(|table| table.kind).filter(|&kind| has_own_table(kind));
        let own_inserts = own.map(|kind| create_own(&connection, kind));
        let own_inserts = own_inserts.collect::<Result<_>>()?;
        let database =
            Self { connection, strings: Default::default(), string_bytes: 0, own_inserts };
        for (tag, value) in [("schema_version", "3"), ("uuid", ""), ("guid", &guid)] {
            database.add_metadata(tag, value)?;
        }
        Ok(database)
    }

    pub(super) fn add_metadata(&self, tag: &str, value: &str) -> Result<()> {
        insert!(self, "rocpd_metadata" { tag: tag, value: value }).map(drop)
    }

    /// Also runs any other statement that returns no rows.
    pub(super) fn insert(&self, sql: &str, values: impl Params) -> Result<i64> {
        self.connection.prepare_cached(sql)?.execute(values)?;
        Ok(self.connection.last_insert_rowid())
    }

    pub(super) fn find(&self, sql: &str, values: impl Params) -> Result<Option<i64>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional()?)
    }

    pub(super) fn add_own(&self, event: &Event<'_>) -> Result<()> {
        let origin =
            [Cell::Text((&event.process.host).into()), Cell::Signed(event.process.pid.into())];
        let cells = event.kind.table().named_columns().map(|column| column.get(event));
        self.insert(&self.own_inserts[&event.kind], params_from_iter(cells.chain(origin))).map(drop)
    }

    pub(super) fn string(&mut self, text: &str) -> Result<i64> {
        if let Some(&id) = self.strings.get(text) {
            return Ok(id);
        }
        let known = self.find("SELECT id FROM rocpd_string WHERE string = ?", [text])?;
        let id = known.map_or_else(|| insert!(self, "rocpd_string" { string: text }), Ok)?;
        self.string_bytes += text.len() + 96;
        if self.string_bytes > MAX_CACHED_BYTES {
            (self.strings, self.string_bytes) = Default::default();
        }
        self.strings.insert(text.into(), id);
        Ok(id)
    }

    pub(super) fn finish(self) -> Result<()> {
        self.connection.execute_batch("COMMIT")?;
        Ok(self.connection.close().map_err(|(_, error)| error)?)
    }
}

/// Returns the statement that adds a row to it.
fn create_own(connection: &Connection, kind: EventKind) -> Result<(EventKind, String)> {
    let (name, mut columns, mut marks) = (kind.table().name, String::new(), String::new());
    for column in kind.table().named_columns() {
        let holds = match column.holds {
            Type::Integer => "INTEGER",
            Type::Real => "REAL",
            Type::Text => "TEXT",
        };
        columns += &format!("\"{}\" {holds}, ", column.name);
        marks += "?, ";
    }
    let create = format!("CREATE TABLE ringtrace_{name} ({columns}host TEXT, pid INTEGER)");
    connection.execute_batch(&create)?;
    Ok((kind, format!("INSERT INTO ringtrace_{name} VALUES ({marks}?, ?)")))
}
