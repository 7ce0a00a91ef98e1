//! Opening an Inference Knowledge Graph.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Arc;

use kgdial::Result;
use kgdial::ikg::{Catalog, Ikg, ReadOptions, Settings, Synonyms};

use crate::arguments::{optional_text, required, text};
use crate::device::kgdial_device;
use crate::status::{create, kgdial_status, release};

/// An Inference Knowledge Graph. Threads may share it.
pub struct kgdial_ikg(pub(crate) Arc<Ikg>);

/// How a graph is read. Each field may be NULL, for its default.
#[repr(C)]
pub struct kgdial_ikg_options {
    /// The table's column of names.
    pub name_column: *const c_char,
    /// A file with rows of `synonym,value` or `attribute,synonym,value`.
    pub synonyms: *const c_char,
    /// Rank only the entities with this value, such as "Restaurant" or "type=Restaurant".
    pub entity_type: *const c_char,
}

/// Reads a table, triples, RDF or a model from `kgdial ikg train`, and puts it on a device.
/// `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_ikg_open(
    path: *const c_char,
    options: Option<&kgdial_ikg_options>,
    device: Option<&kgdial_device>,
    ikg: Option<&mut MaybeUninit<Option<Box<kgdial_ikg>>>>,
) -> kgdial_status {
    create(ikg, || {
        // SAFETY: by the contract, `path` and the options' fields are null or C strings.
        let (path, given) = unsafe { (text(path, "path")?, options.map(|it| it.read())) };
        let (reading, entity_type) = given.transpose()?.unwrap_or_default();
        let device = &required(device, "device")?.device;
        let (catalog, _) = Catalog::read(path, &reading)?;
        let entity_type = entity_type.map(|text| catalog.parse_type(text)).transpose()?;
        let settings = Settings { entity_type, ..Settings::default() };
        Ok(kgdial_ikg(Arc::new(Ikg::new(catalog, &settings, device)?)))
    })
}

/// Frees a graph's handle.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_ikg_free(ikg: Option<Box<kgdial_ikg>>) {
    release(ikg);
}

impl kgdial_ikg_options {
    /// How to read the file, and the type of entity to rank.
    ///
    /// # Safety
    /// Its pointers keep the contract.
    unsafe fn read(&self) -> Result<(ReadOptions, Option<&str>)> {
        // SAFETY: the caller vouches for them.
        let field = |pointer, name| unsafe { optional_text(pointer, name) };
        let synonyms = field(self.synonyms, "synonyms")?.map(Synonyms::read).transpose()?;
        let reading = ReadOptions {
            name_column: field(self.name_column, "name_column")?.map(str::to_owned),
            synonyms: synonyms.unwrap_or_default(),
            ..ReadOptions::default()
        };
        Ok((reading, field(self.entity_type, "entity_type")?))
    }
}
