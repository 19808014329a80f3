#!/usr/bin/env bash
# The C++ headers leave out no function, grant, trait or format of the C interface.
set -euo pipefail
cd "$(dirname "$0")/../.."

functions=$(grep '^mm_' src/ffi/c/table.txt)
choices=$(sed -nE 's/^pub const (MM_[A-Z_]+): mm_(trait|grant|format) .*/\1/p' src/ffi/c/*.rs)
for name in $functions $choices; do
    # A C++ page is always a kept one, and the owner of a callback always waits for it.
    [[ $name =~ ^mm_(page_new|free|consumer_free|store_free)$ ]] ||
        grep -qw "$name" include/memledger/*.hpp ||
        { echo "include/memledger/ does not wrap $name"; exit 1; }
done
echo "ok the C++ headers wrap the whole C interface"
