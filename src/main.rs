use std::process::ExitCode;

use cart_replica::allocator::Counting;
use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: Counting<MiMalloc> = Counting(MiMalloc);

fn main() -> ExitCode {
    cart_replica::cli::main()
}
