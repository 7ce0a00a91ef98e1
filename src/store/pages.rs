//! Memory for large tables, which a model file is read into and the CPU backend computes in.

use memmap2::MmapMut;

/// Huge pages, where there are any, spare a large read its faults and a lookup its TLB misses.
pub(crate) fn zeroed_pages(bytes: usize) -> std::io::Result<MmapMut> {
    let pages = MmapMut::map_anon(bytes)?;
    // Only a hint: a kernel without huge pages refuses it.
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    Ok(pages)
}
