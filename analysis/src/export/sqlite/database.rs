//! The database's schema, and adding rows to it.

use crate::export::columns::{Cell, Type};
use crate::export::event::{Event, EventKind};
use crate::export::tables::TABLES;
use anyhow::Result;
use ringtrace_trace::ProcessInfo;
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
    ("{row}", "id INTEGER PRIMARY KEY, guid TEXT NOT NULL"),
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

/// Adds a row of the current process, given as `column: value` pairs, and returns its id.
macro_rules! insert {
    ($database:expr, $table:literal { $first:ident: $value:expr $(, $column:ident: $values:expr)* $(,)? }) => {
        $database.insert(
            concat!(
                "INSERT INTO ", $table, " (guid, ", stringify!($first), $(", ", stringify!($column),)*
                ") VALUES (:guid, :", stringify!($first), $(", :", stringify!($column),)* ")"
            ),
            rusqlite::params![$database.guid(), $value $(, $values)*],
        )
    };
}
pub(super) use insert;

pub(super) struct Database {
    connection: Connection,
    /// That of the first process, which the tables' names end with.
    first_guid: Option<String>,
    /// These are of the current process. rocpd joins rows only if their guids are equal, so each
    /// process has its own strings.
    guid: String,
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
        connection.execute_batch(&with_phrases(include_str!("tables.sql")))?;
        let own = TABLES.iter().map(|table| table.kind).filter(|&kind| has_own_table(kind));
        let own_inserts = own.map(|kind| create_own(&connection, kind));
        let own_inserts = own_inserts.collect::<Result<_>>()?;
        Ok(Self {
            connection,
            first_guid: None,
            guid: guid_of(&ProcessInfo::default()),
            strings: FxHashMap::default(),
            string_bytes: 0,
            own_inserts,
        })
    }

    pub(super) fn begin(&mut self, process: &ProcessInfo) {
        self.guid = guid_of(process);
        self.first_guid.get_or_insert_with(|| self.guid.clone());
        self.strings.clear();
        self.string_bytes = 0;
    }

    pub(super) fn guid(&self) -> &str {
        &self.guid
    }

    pub(super) fn add_metadata(&self, tag: &str, value: &str) -> Result<()> {
        self.insert("INSERT INTO rocpd_metadata (tag, value) VALUES (?, ?)", [tag, value]).map(drop)
    }

    /// rocprofv3 gives a process, a thread and the like their own numbers as ids, and scripts read
    /// them so. This is `wanted`, unless another process of the file has it.
    pub(super) fn free_id(&self, table: &str, wanted: u32) -> Result<Option<u32>> {
        let taken = self.find(&format!("SELECT id FROM {table} WHERE id = ?"), [wanted])?;
        Ok(taken.is_none().then_some(wanted))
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
        let known = self.find(
            "SELECT id FROM rocpd_string WHERE string = ? AND guid = ?",
            [text, &self.guid],
        )?;
        let id = known.map_or_else(|| insert!(self, "rocpd_string" { string: text }), Ok)?;
        self.string_bytes += text.len() + 96;
        if self.string_bytes > MAX_CACHED_BYTES {
            self.strings.clear();
            self.string_bytes = 0;
        }
        self.strings.insert(text.into(), id);
        Ok(id)
    }

    fn rocpd_tables(&self) -> rusqlite::Result<Vec<String>> {
        let sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'rocpd_*'";
        self.connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect()
    }

    pub(super) fn finish(self) -> Result<()> {
        let guid = self.first_guid.as_ref().unwrap_or(&self.guid);
        let suffix = format!("_{}", guid.replace('-', "_"));
        for (tag, value) in [("schema_version", "3"), ("uuid", &suffix), ("guid", guid)] {
            self.add_metadata(tag, value)?;
        }
        // As in rocpd, a table's plain name is that of a view.
        for table in self.rocpd_tables()? {
            self.connection.execute_batch(&format!(
                "ALTER TABLE {table} RENAME TO {table}{suffix};
                 CREATE VIEW {table} AS SELECT * FROM {table}{suffix}"
            ))?;
        }
        self.connection.execute_batch(&with_phrases(include_str!("views.sql")))?;
        self.connection.execute_batch("COMMIT")?;
        Ok(self.connection.close().map_err(|(_, error)| error)?)
    }
}

fn with_phrases(sql: &str) -> String {
    PHRASES.iter().fold(sql.to_owned(), |sql, (mark, words)| sql.replace(mark, words))
}

/// In the form of a UUID, and the same in every export of the process.
fn guid_of(&ProcessInfo { id, pid, .. }: &ProcessInfo) -> String {
    format!("{:08x}-{:04x}-{:04x}-0000-{pid:012x}", id >> 32, (id >> 16) as u16, id as u16)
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
