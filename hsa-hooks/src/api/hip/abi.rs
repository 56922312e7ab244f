//! The types of HIP's arguments, and what records keep of each.

pub(super) use ringtrace_aql::abi::Ptr;
use ringtrace_core::catalog::ArgumentType;

/// A `hipStream_t`.
pub(super) type Stream = Ptr;
/// A `hipGraphExec_t`.
pub(super) type GraphExec = Ptr;
/// Points to where an allocation's address or handle is to be put.
pub(super) type Out = Ptr;
/// Points to a `hip_Memcpy2D`.
pub(super) type Copy2D = Ptr;
/// Points to a `hipMemcpy3DParms`.
pub(super) type Copy3D = Ptr;
/// Points to a `hipLaunchConfig_t` or a `HIP_LAUNCH_CONFIG`, which agree in what we read.
pub(super) type LaunchConfig = Ptr;

/// A structure of integers that is passed by value. Its size alone decides how.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct ByValue<T>(T);

pub(super) type Dim3 = ByValue<[u32; 3]>;
pub(super) type Extent = ByValue<[usize; 3]>;
pub(super) type PitchedPtr = ByValue<[usize; 4]>;
pub(super) type Location = ByValue<[u32; 2]>;
pub(super) type IpcHandle = ByValue<[u8; 64]>;
pub(super) type ChannelFormat = ByValue<[u32; 5]>;

/// How a value becomes the 64 bits that callbacks and records show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Width {
    U8,
    U16,
    U32,
    I32,
    U64,
    /// A structure, which is shown as its address.
    Address,
}

impl Width {
    /// # Safety
    /// There is a value of this width at `place`.
    #[inline(always)]
    pub(super) unsafe fn read(self, place: *const u8) -> u64 {
        // SAFETY: the address holds a value of this width, and every read allows any alignment.
        unsafe {
            match self {
                Self::U8 => place.read().into(),
                Self::U16 => place.cast::<u16>().read_unaligned().into(),
                Self::U32 => place.cast::<u32>().read_unaligned().into(),
                Self::I32 => place.cast::<i32>().read_unaligned() as u64,
                Self::U64 => place.cast::<u64>().read_unaligned(),
                Self::Address => place.expose_provenance() as u64,
            }
        }
    }
}

/// A part of what an argument's word is the address of.
pub(super) struct Field {
    /// Empty if it is the whole.
    pub(super) name: &'static str,
    offset: usize,
    width: Width,
}

impl Field {
    /// The field's value, or 0 if the address is null.
    ///
    /// # Safety
    /// `address` is null, or that of the structure that this is a field of.
    #[inline(always)]
    pub(super) unsafe fn read(&self, address: u64) -> u64 {
        let base = std::ptr::with_exposed_provenance::<u8>(address as usize);
        // SAFETY: `base` is the address of the structure that has this field.
        if base.is_null() { 0 } else { unsafe { self.width.read(base.add(self.offset)) } }
    }
}

/// What an argument says about the work that its call starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Names {
    Nothing,
    Stream,
    /// A stream, in its last field.
    StreamInside,
    Graph,
}

/// How tracers are told that a type is laid out.
trait CType {
    const C_TYPE: ArgumentType;
}

macro_rules! c_types {
    ($($($type:ty),* => $c_type:expr;)*) => {$($(
        impl CType for $type {
            const C_TYPE: ArgumentType = $c_type;
        }
    )*)*};
}

c_types! {
    u8, u16, u32, u64, usize => ArgumentType::Unsigned(size_of::<Self>() as u8);
    i32 => ArgumentType::Signed(4);
    f32 => ArgumentType::Float;
    Ptr => ArgumentType::Pointer;
}

impl<T> CType for ByValue<T> {
    const C_TYPE: ArgumentType = ArgumentType::structure::<T>();
}

/// What we know of an argument's type.
pub(super) struct Type {
    pub(super) c_type: ArgumentType,
    pub(super) width: Width,
    pub(super) names: Names,
    /// If there are any, records keep these in place of the argument.
    pub(super) fields: &'static [Field],
}

macro_rules! types {
    ($($($type:ident)|+ => $width:ident $names:ident { $($field:literal $offset:literal $size:ident),* })*) => {
        /// A [`Type`] under the name of each type in the list of functions.
        #[allow(non_upper_case_globals)]
        pub(super) mod types {
            use super::*;
            $(types! { @same $($type)+ = $width $names
                &[$(Field { name: $field, offset: $offset, width: Width::$size }),*]
            })*
        }
    };
    (@same $($type:ident)+ = $width:ident $names:ident $fields:expr) => {$(
        pub(in crate::api::hip) const $type: Type = Type {
            c_type: <$type>::C_TYPE,
            width: Width::$width,
            names: Names::$names,
            fields: $fields,
        };
    )+};
}

types! {
    u8 => U8 Nothing {}
    u16 => U16 Nothing {}
    u32 | f32 => U32 Nothing {}
    i32 => I32 Nothing {}
    u64 | usize | Ptr => U64 Nothing {}
    Stream => U64 Stream {}
    GraphExec => U64 Graph {}
    Out => U64 Nothing { "" 0 U64 }
    Location | IpcHandle => Address Nothing {}
    Dim3 => Address Nothing { "x" 0 U32, "y" 4 U32, "z" 8 U32 }
    Extent => Address Nothing { "width" 0 U64, "height" 8 U64, "depth" 16 U64 }
    PitchedPtr => Address Nothing { "ptr" 0 U64, "pitch" 8 U64 }
    Copy2D => U64 Nothing {
        "srcHost" 24 U64, "srcDevice" 32 U64, "dstHost" 80 U64, "dstDevice" 88 U64,
        "WidthInBytes" 112 U64, "Height" 120 U64
    }
    Copy3D => U64 Nothing {
        "srcPtr.ptr" 32 U64, "dstPtr.ptr" 96 U64,
        "extent.width" 128 U64, "extent.height" 136 U64, "extent.depth" 144 U64, "kind" 152 I32
    }
    LaunchConfig => U64 StreamInside {
        "gridDim.x" 0 U32, "gridDim.y" 4 U32, "gridDim.z" 8 U32,
        "blockDim.x" 12 U32, "blockDim.y" 16 U32, "blockDim.z" 20 U32,
        "dynamicSmemBytes" 24 U32, "stream" 32 U64
    }
}
