// Every schema, and the kernels that hand each call to Rust. `docs/embedding.md` describes them.
//
// Saved models name these schemas. An operator may gain arguments with defaults at its end, and
// results that only such an argument turns on; nothing else may change.
#include <utility>

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/custom_class.h>
#include <torch/library.h>

#include "boundary.h"
#include "calls.h"

namespace tchn {
namespace {

using at::Tensor;
using c10::IValue;
using torch::jit::Stack;

Callbacks rust;

template <typename Call>
Reply ask(void (*callback)(const Call*, Reply*), const Call& call) {
    Reply reply;
    callback(&call, &reply);
    TORCH_CHECK_VALUE(reply.outcome != Reply::kValueError, reply.text);
    TORCH_CHECK_TYPE(reply.outcome != Reply::kTypeError, reply.text);
    TORCH_CHECK_WITH(OutOfMemoryError, reply.outcome != Reply::kOutOfMemory, reply.text);
    TORCH_CHECK(reply.outcome == Reply::kFine, reply.text);
    return reply;
}

In pointer(const MaybeTensor& tensor) {
    return tensor && tensor->defined() ? &*tensor : nullptr;
}

std::tuple<std::string, int64_t> control(const std::string& action, const MaybeTensor& status,
                                         int64_t list, double value) {
    const Reply reply = ask(rust.control, {action.c_str(), pointer(status), list, value});
    return {reply.text, reply.number};
}

// A NeighborList that a scripted model owns. Saving keeps its settings, and not its bins.
struct ListState : torch::CustomClassHolder {
    using Settings =
        std::tuple<double, std::optional<int64_t>>; // the skin, and a capacity to start with
    const Settings settings;
    const int64_t number;

    ListState(double skin, std::optional<int64_t> capacity)
        : settings(skin, capacity), number(std::get<1>(control("list.new", {}, 0, skin))) {
        if (capacity)
            act("list.start_with", double(*capacity));
    }

    ~ListState() override {
        free(guarded([&] { act("list.drop"); }));
    }

    int64_t act(const char* action, double value = 0) const {
        return std::get<1>(control(action, {}, number, value));
    }

    static void define(torch::Library& library) {
        using Self = c10::intrusive_ptr<ListState>;
        library.class_<ListState>("ListState")
            .def(torch::init<double, std::optional<int64_t>>())
            .def("rebuilds", [](const Self& self) { return self->act("list.rebuilds"); })
            .def_pickle([](const Self& self) { return self->settings; },
                        [](Settings saved) {
                            return c10::make_intrusive<ListState>(std::get<0>(saved),
                                                                  std::get<1>(saved));
                        });
    }
};

int64_t number_in(const IValue& value) {
    return value.isObject() ? value.toCustomClass<ListState>()->number : value.toInt();
}

// The search operators differ in their leading arguments, and share these. Not a std::string: the
// shared library registers on load, before the constructors of this file have run.
constexpr char kSharedArguments[] =
    "Tensor? cell=None, Tensor? pbc=None, Tensor? batch=None, int pbc_mask=-1, bool full=False, "
    "bool shifts=False, ScalarType? index_dtype=None, bool sorted=False, float min_cutoff=0., "
    "bool self_pairs=False, int? max_neighbors=None, Tensor? types=None, "
    "Tensor? type_cutoffs=None, Tensor? centers=None) -> Tensor[]";
enum Shared {
    kCell,
    kPbc,
    kBatch,
    kPbcMask,
    kFull,
    kShifts,
    kIndexDtype,
    kSorted,
    kMinCutoff,
    kSelfPairs,
    kMaxNeighbors,
    kTypes,
    kTypeCutoffs,
    kCenters,
    kSharedCount
};
enum Result { kPairs, kDeltas, kDistances, kStatus, kShiftsIfAsked };

struct Arguments {
    IValue* leading;
    IValue* shared;

    Arguments(const c10::OperatorHandle& op, Stack& stack)
        : leading(&*(stack.end() - op.schema().arguments().size())),
          shared(&*(stack.end() - kSharedCount)) {}

    In find(Shared name) const {
        const IValue& value = shared[name];
        return value.isTensor() && value.toTensor().defined() ? &value.toTensor() : nullptr;
    }

    Tensor tensor(Shared name) const { return find(name) ? *find(name) : Tensor(); }
};

template <SearchCall::Size size, SearchCall::Format format>
void search(const c10::OperatorHandle& op, Stack* stack) {
    const Arguments arguments(op, *stack);
    const IValue *leading = arguments.leading, *shared = arguments.shared;
    // Optional, because AOTInductor cannot load a call that leaves a dtype at its default.
    const auto index_dtype = shared[kIndexDtype].toOptional<at::ScalarType>().value_or(at::kLong);
    const auto max_neighbors = shared[kMaxNeighbors].toOptional<int64_t>();
    Reply reply = ask(rust.search,
                      {.positions = &leading[0].toTensor(),
                       .cell = arguments.find(kCell),
                       .pbc = arguments.find(kPbc),
                       .batch = arguments.find(kBatch),
                       .types = arguments.find(kTypes),
                       .type_cutoffs = arguments.find(kTypeCutoffs),
                       .centers = arguments.find(kCenters),
                       .cutoff = leading[1].toDouble(),
                       .min_cutoff = shared[kMinCutoff].toDouble(),
                       .capacity_or_list = size == SearchCall::kExact ? 0 : number_in(leading[2]),
                       .pbc_mask = shared[kPbcMask].toInt(),
                       .max_neighbors = max_neighbors.value_or(0),
                       .size = size,
                       .format = format,
                       .index_dtype = int32_t(index_dtype),
                       .check = shared - leading > 3 && leading[3].toBool(),
                       .full = shared[kFull].toBool(),
                       .shifts = shared[kShifts].toBool(),
                       .sorted = shared[kSorted].toBool(),
                       .self_pairs = shared[kSelfPairs].toBool(),
                       .has_max_neighbors = max_neighbors.has_value()});
    torch::jit::drop(*stack, op.schema().arguments().size());
    stack->emplace_back(std::move(reply.tensors));
}

void search_autograd(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    const Arguments arguments(op, *stack);
    const Tensor positions = arguments.leading[0].toTensor();
    const Tensor cell = arguments.tensor(kCell), batch = arguments.tensor(kBatch);
    const bool shifts_asked = arguments.shared[kShifts].toBool(), for_cell = wants_gradient(cell);
    if (for_cell)
        arguments.shared[kShifts] = true;
    {
        const at::AutoDispatchBelowADInplaceOrView below;
        op.redispatchBoxed(keys & c10::after_autograd_keyset, stack);
    }
    if (!for_cell && !wants_gradient(positions))
        return;
    std::vector<Tensor> results = stack->back().toTensorVector();
    PairList list = {results[kPairs], results[kDeltas], results[kDistances], results[kStatus],
                     for_cell ? results[kShiftsIfAsked] : Tensor()};
    attach(positions, cell, batch, list);
    results[kDeltas] = list.deltas;
    results[kDistances] = list.distances;
    if (for_cell && !shifts_asked)
        results.erase(results.begin() + kShiftsIfAsked);
    stack->back() = std::move(results);
}

std::tuple<Tensor, Tensor> pair_gradients(const MaybeTensor& grad_deltas,
                                          const MaybeTensor& grad_distances, const Tensor& pairs,
                                          const Tensor& deltas, const Tensor& distances,
                                          const Tensor& status, const MaybeTensor& shifts,
                                          const MaybeTensor& batch, int64_t atoms, int64_t cells) {
    const Reply reply =
        ask(rust.pull_back, {pointer(grad_deltas), pointer(grad_distances), &pairs, &deltas,
                             &distances, &status, pointer(shifts), pointer(batch), atoms, cells});
    return {reply.tensors[0], reply.tensors[1]};
}

std::vector<Tensor> cell_list(const Tensor& positions, double cutoff, bool check,
                              const MaybeTensor& cell, const MaybeTensor& pbc,
                              const MaybeTensor& batch, int64_t pbc_mask) {
    SearchCall call = {};
    call.positions = &positions, call.cutoff = cutoff, call.check = check;
    call.cell = pointer(cell), call.pbc = pointer(pbc), call.batch = pointer(batch);
    call.pbc_mask = pbc_mask, call.format = SearchCall::kCells;
    return ask(rust.search, call).tensors;
}

Tensor reverse_pairs(const Tensor& pairs, const Tensor& status) {
    return ask(rust.reverse, {&pairs, &status}).tensors[0];
}

Tensor checked(const Tensor& value, const Tensor& status) {
    control("check", status, 0, 0);
    return value.clone();
}

std::tuple<Tensor, Tensor, Tensor, Tensor> nnpops(const Tensor& positions, const at::Scalar& cutoff,
                                                  const at::Scalar& max_num_pairs,
                                                  const Tensor& box_vectors, bool check_errors) {
    const Reply reply = ask(rust.nnpops, {&positions, &box_vectors, cutoff.toDouble(),
                                          max_num_pairs.toLong(), check_errors});
    return {reply.tensors[0], reply.tensors[1], reply.tensors[2], reply.tensors[3]};
}

constexpr char kNnpopsSignature[] =
    "(Tensor positions, Scalar cutoff, Scalar max_num_neighbors, Tensor box_vectors, bool "
    "checkErrors) -> (Tensor neighbors, Tensor deltas, Tensor distances, Tensor num_pairs)";

// Never freed: operators must outlive every model that calls them.
torch::Library& open_library(const char* name) {
    return *new torch::Library(torch::Library::FRAGMENT, name, std::nullopt, __FILE__, __LINE__);
}

bool is_defined(const char* name) {
    return c10::Dispatcher::singleton().findSchema({name, ""}).has_value();
}

template <typename Kernel, typename Autograd>
void define(torch::Library& library, const std::string& schema, Kernel kernel, Autograd autograd,
            bool waits = false) {
    const std::string name = schema.substr(0, schema.find('('));
    std::vector<at::Tag> tags = {at::Tag::pt2_compliant_tag};
    if (waits)
        tags.push_back(at::Tag::cudagraph_unsafe);
    library.def(schema.c_str(), std::as_const(tags));
    library.impl(name.c_str(), torch::dispatch(c10::DispatchKey::CPU, kernel()));
    library.impl(name.c_str(), torch::dispatch(c10::DispatchKey::CUDA, kernel()));
    library.impl(name.c_str(), torch::dispatch(c10::DispatchKey::Autograd, std::move(autograd)));
}

template <SearchCall::Size size, SearchCall::Format format = SearchCall::kPairs>
void define_search(torch::Library& library, const char* start) {
    define(
        library, std::string(start) + kSharedArguments,
        [] { return torch::CppFunction::makeFromBoxedFunction<search<size, format>>(); },
        torch::CppFunction::makeFromBoxedFunction<search_autograd>(), size == SearchCall::kExact);
}

void define_all(torch::Library& library) {
    define_search<SearchCall::kExact>(library, "neighbor_pairs(Tensor positions, float cutoff, ");
    define_search<SearchCall::kPadded>(
        library,
        "neighbor_pairs_padded(Tensor positions, float cutoff, SymInt capacity, bool check=True, ");
    define_search<SearchCall::kExact, SearchCall::kMatrix>(
        library, "neighbor_matrix(Tensor positions, float cutoff, ");
    define_search<SearchCall::kPadded, SearchCall::kMatrix>(
        library,
        "neighbor_matrix_padded(Tensor positions, float cutoff, SymInt width, bool check=True, ");
    // The results of these two are integers, so autograd has nothing to do.
    define(
        library,
        "cell_list(Tensor positions, float cutoff, bool check=True, Tensor? cell=None, "
        "Tensor? pbc=None, Tensor? batch=None, int pbc_mask=-1) -> Tensor[]",
        [] { return TORCH_FN(cell_list); }, torch::CppFunction::makeFallthrough());
    define(
        library, "reverse_pairs(Tensor pairs, Tensor status) -> Tensor",
        [] { return TORCH_FN(reverse_pairs); }, torch::CppFunction::makeFallthrough());
    define(
        library, "checked(Tensor value, Tensor status) -> Tensor", [] { return TORCH_FN(checked); },
        TORCH_FN(checked_autograd));
    define(
        library,
        "pair_gradients(Tensor? grad_deltas, Tensor? grad_distances, Tensor pairs, Tensor "
        "deltas, Tensor distances, Tensor status, Tensor? shifts, Tensor? batch, SymInt atoms, "
        "SymInt cells) -> (Tensor, Tensor)",
        [] { return TORCH_FN(pair_gradients); }, TORCH_FN(pair_gradients_autograd));
    library.def((std::string("nnpops_pairs") + kNnpopsSignature).c_str(), TORCH_FN(nnpops));

    ListState::define(library);
    define_search<SearchCall::kList>(
        library, "list_pairs(Tensor positions, float cutoff, "
                 "__torch__.torch.classes.tch_neighbors.ListState state, bool check=True, ");

    // These two serve the Python package alone, and never appear in a saved model.
    define_search<SearchCall::kList>(library,
                                     "_list_pairs(Tensor positions, float cutoff, int list, ");
    library.def(
        "_control(str action, Tensor? status=None, int list=0, float value=0) -> (str, int)",
        TORCH_FN(control));
}

} // namespace
} // namespace tchn

using namespace tchn;

extern "C" {

// Does nothing if another copy of this library has defined the operators.
char* tchn_register(const Callbacks* callbacks) {
    return guarded([&] {
        rust = *callbacks;
        if (!is_defined("tch_neighbors::neighbor_pairs"))
            define_all(open_library("tch_neighbors"));
    });
}

char* tchn_register_nnpops() {
    return guarded([] {
        if (is_defined("neighbors::getNeighborPairs"))
            return;
        open_library("neighbors")
            .def((std::string("getNeighborPairs") + kNnpopsSignature).c_str(), TORCH_FN(nnpops));
    });
}

void tchn_reply_tensor(Reply* reply, const Tensor* tensor) {
    reply->tensors.push_back(*tensor);
}

void tchn_reply_value(Reply* reply, Reply::Outcome outcome, const char* text, size_t length,
                      int64_t number) {
    reply->outcome = outcome;
    reply->text.assign(text, length);
    reply->number = number;
}
}
