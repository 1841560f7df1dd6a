// No exception may unwind into Rust.
#pragma once

#include <cstring>
#include <exception>

#include <c10/util/Exception.h>

namespace tchn {

// Returns null, or a message that Rust frees.
template <typename Body>
char* guarded(Body body) noexcept {
    try {
        body();
        return nullptr;
    } catch (const c10::Error& error) {
        return strdup(error.what_without_backtrace());
    } catch (const std::exception& error) {
        return strdup(error.what());
    } catch (...) {
        return strdup("unknown C++ exception");
    }
}

} // namespace tchn
