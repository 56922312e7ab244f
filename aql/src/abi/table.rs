//! Where each function lies in the tables that the runtime hands to tools.

use std::ffi::c_void;

/// The head of every table.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Version {
    /// Changes when the runtime's authors think that the layout has.
    pub major: u32,
    /// The table's size, this head included. The header calls it the minor version.
    bytes: u32,
    step: u32,
    reserved: u32,
}

impl Version {
    /// How many pointers follow.
    pub fn slots(&self) -> usize {
        (self.bytes as usize).saturating_sub(size_of::<Self>()) / size_of::<*mut c_void>()
    }
}

/// The newest major version of the root table that we know.
pub const KNOWN_ROOT_MAJOR: u32 = 3;

/// One of the tables that the root table points to, numbered by its slot there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Table {
    Core = 0,
    Amd = 1,
    Finalizer = 2,
    Image = 3,
}

macro_rules! describe {
    ($($table:ident fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        /// A function of the runtime. Its number is its operation number in records.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u16)]
        #[allow(non_camel_case_types, missing_docs)]
        pub enum Function { $($name),* }

        /// Every function, by number.
        pub const FUNCTIONS: &[FunctionInfo] = &[$(FunctionInfo {
            function: Function::$name,
            table: Table::$table,
            name: stringify!($name),
            arguments: &[$(stringify!($argument)),*],
        }),*];
    };
}

crate::hsa_functions!(describe);

impl Function {
    /// Whether no release that the tests run has it. Upstream may yet give its slot to another.
    pub fn is_provisional(self) -> bool {
        self as u16 >= Self::hsa_amd_counted_queue_acquire as u16
    }
}

/// A function's names and home.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct FunctionInfo {
    function: Function,
    table: Table,
    pub name: &'static str,
    pub arguments: &'static [&'static str],
}

impl Table {
    /// All four.
    pub const ALL: [Self; 4] = [Self::Core, Self::Amd, Self::Finalizer, Self::Image];

    /// How many slots a table with this head has. An extension that is not loaded gives no size,
    /// yet has all its first functions, which return an error.
    pub fn slots(self, version: &Version) -> usize {
        match (self, version.slots()) {
            (Self::Finalizer, 0) => 6,
            (Self::Image, 0) => 13,
            (_, slots) => slots,
        }
    }

    /// The functions that we know in a table of `slots` slots, in its order. They are fewer than
    /// `slots` if it is newer than we are, and `None` if it is an old one that we cannot place.
    ///
    /// Before ROCm 5.6 the AMD table grew in the middle with no change of version, so only its
    /// size tells the layout.
    pub fn layout(self, slots: usize) -> Option<Vec<Function>> {
        use Function::*;
        const SINCE_5_5_AND_5_6: [Function; 5] = [
            hsa_amd_spm_acquire,
            hsa_amd_spm_release,
            hsa_amd_spm_set_dest_buffer,
            hsa_amd_memory_async_copy_on_engine,
            hsa_amd_memory_copy_engine_status,
        ];
        let absent = match (self, slots) {
            (Self::Amd, 48) => &SINCE_5_5_AND_5_6[..],
            (Self::Amd, 51) => &SINCE_5_5_AND_5_6[3..],
            (Self::Amd, ..55) => return None,
            _ => &[],
        };
        let present = |info: &&FunctionInfo| info.table == self && !absent.contains(&info.function);
        Some(FUNCTIONS.iter().filter(present).map(|info| info.function).take(slots).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::{Function::*, *};

    #[test]
    fn the_amd_table_is_laid_out_by_its_size() {
        let slot = |slots, function| Table::Amd.layout(slots)?.iter().position(|&f| f == function);
        for (slots, intercept_create, get_mask) in
            [(48, 35, 47), (51, 35, 50), (55, 37, 52), (93, 37, 52)]
        {
            assert_eq!(slot(slots, hsa_amd_queue_intercept_create), Some(intercept_create));
            assert_eq!(slot(slots, hsa_amd_queue_cu_get_mask), Some(get_mask));
        }
        assert_eq!(slot(93, hsa_amd_memory_async_batch_copy), Some(78));
        assert_eq!(slot(93, hsa_amd_queue_create), Some(86));
        assert_eq!(slot(93, hsa_amd_signal_create_v2), Some(92));
        assert_eq!(slot(51, hsa_amd_memory_async_copy_on_engine), None);
        assert_eq!(Table::Amd.layout(47), None);
    }
}
