// Calls the library's operators through torch's dispatcher, and gives their errors a type.
#pragma once

#include <algorithm>

#include <ATen/core/dispatch/Dispatcher.h>

#include "errors.h"
#include "options.h"

extern "C" {
/// Null if the operators are registered, or else why not.
const char* tch_neighbors_load_error();
/// Also provides NNPOps' `neighbors::getNeighborPairs`. Returns 0 on success.
int tch_neighbors_register_nnpops();
}

namespace tch_neighbors {
namespace detail {

inline c10::OperatorHandle find_operator(const std::string& name) {
    if (const char* error = tch_neighbors_load_error())
        throw NeighborError(error);
    return c10::Dispatcher::singleton().findSchemaOrThrow(("tch_neighbors::" + name).c_str(), "");
}

/// This thread's last error, which the library then forgets. Empty if it has no class here.
inline c10::impl::GenericDict take_error() {
    static const c10::OperatorHandle take = find_operator("_take_error");
    torch::jit::Stack stack;
    take.callBoxed(stack);
    return stack.back().toGenericDict();
}

} // namespace detail

/// Returns what `body` returns. If a search fails inside it, as within a TorchScript model or an
/// AOTInductor package, the search's own exception takes the place of the model's.
template <typename Body>
decltype(auto) with_typed_errors(Body&& body) {
    detail::take_error();
    try {
        return std::forward<Body>(body)();
    } catch (const std::exception&) {
        if (const auto fields = detail::take_error(); !fields.empty())
            detail::throw_typed(fields);
        throw;
    }
}

namespace detail {

class Operator {
public:
    explicit Operator(const std::string& name) : handle(find_operator(name)) {}

    /// Takes the first arguments in order, and any others by name. Returns the results.
    torch::jit::Stack operator()(torch::jit::Stack stack, Named named = {}) const {
        const c10::FunctionSchema& schema = handle.schema();
        for (const c10::Argument& argument :
             c10::ArrayRef(schema.arguments()).slice(stack.size())) {
            const auto is_it = [&](const auto& given) { return given.first == argument.name(); };
            if (const auto given = std::find_if(named.begin(), named.end(), is_it);
                given != named.end()) {
                stack.push_back(std::move(given->second));
                named.erase(given);
            } else {
                stack.push_back(argument.default_value().value());
            }
        }
        TORCH_CHECK_VALUE(named.empty(), named[0].first, ": expected none in a call of ",
                          schema.name(), ", got one");
        with_typed_errors([&] { handle.callBoxed(stack); });
        return stack;
    }

private:
    c10::OperatorHandle handle;
};

/// An operator and its padded twin. A call with a size leaves the check to the first access.
class Sized {
public:
    explicit Sized(const std::string& name, std::string_view size = "capacity")
        : exact(name), padded(name + "_padded"), size(size) {}

    torch::jit::Stack operator()(torch::jit::Stack stack, Named named) const {
        if (std::ranges::find(named, size, &Named::value_type::first) == named.end())
            return exact(std::move(stack), std::move(named));
        named.emplace_back("check", false);
        return padded(std::move(stack), std::move(named));
    }

private:
    Operator exact, padded;
    std::string_view size;
};

} // namespace detail
} // namespace tch_neighbors
