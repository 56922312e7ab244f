//! The driver's page migrations. The SDK's operation is the cause, which only the record tells.

use crate::abi::buffer_kind::KFD_PAGE_MIGRATE;
use crate::abi::{MigrationRecord, page_migrate, sized};
use crate::agents;
use ringtrace::{Record, View};

/// `None` for what the SDK has no record of: half a migration, or one whose cause is unknown.
pub(crate) fn convert(record: &Record<'_>) -> Option<MigrationRecord> {
    let View::Migration(migration) = record.view() else { return None };
    if migration.incomplete {
        return None;
    }
    let operation = match migration.trigger {
        "PREFETCH" => page_migrate::PREFETCH,
        "GPU_FAULT" => page_migrate::PAGEFAULT_GPU,
        "CPU_FAULT" => page_migrate::PAGEFAULT_CPU,
        "EVICTION" => page_migrate::TTM_EVICTION,
        _ => return None,
    };
    let times = record.times();
    Some(MigrationRecord {
        kind: KFD_PAGE_MIGRATE,
        operation,
        start_timestamp: times.start_ns,
        end_timestamp: times.end_ns,
        pid: std::process::id(),
        start_address: migration.address,
        end_address: migration.address.saturating_add(migration.bytes),
        src_agent: agents::id(migration.source),
        dst_agent: agents::id(migration.agent),
        error_code: migration.error,
        ..sized()
    })
}
