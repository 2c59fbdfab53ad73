//! The cost of a cached read.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

use super::{LAYOUTS, TempDir, open, open_reader, read_at, write};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_cached_read_allocates_nothing() {
    for layout in LAYOUTS {
        let dir = TempDir::new().unwrap();
        let fs = open(&dir, layout);
        let mut whole = vec![7; 2 << 20];
        write(&fs, c"table", &whole).unwrap();
        let reader = open_reader(&fs, c"table").unwrap();
        assert_eq!(read_at(&reader, 0, &mut whole).unwrap(), 2 << 20);

        let scan = || {
            for offset in (0..2_000_000).step_by(4000) {
                let mut block = [0; 4096];
                assert_eq!(read_at(&reader, offset, &mut block).unwrap(), 4096);
                assert!(block == [7; 4096]);
            }
        };
        // The first scan sets up its readahead.
        scan();
        let before = ALLOCATIONS.get();
        scan();
        assert_eq!(ALLOCATIONS.get(), before, "{layout}");
    }
}
