// Defines the operators that Rust asks for, and hands each call to it. It knows no schema.
#include <utility>

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>
#include <torch/custom_class.h>

#include "abi/guarded.h"
#include "autograd.h"

namespace tchn {
namespace {

using c10::IValue;

Callbacks rust;

struct Reply {
    c10::SmallVector<IValue, 8> results;
    void* list = nullptr;
};

Value lend(const IValue& value);

Reply ask(const void* kernel, c10::ArrayRef<IValue> arguments) {
    c10::SmallVector<Value, 32> values;
    for (const IValue& argument : arguments)
        values.push_back(lend(argument));
    Reply reply;
    const Outcome outcome = rust.serve(kernel, values.data(), values.size(), &reply);
    if (outcome == Outcome::Fine)
        return reply;
    const std::string& message = reply.results.back().toStringRef();
    TORCH_CHECK_VALUE(outcome != Outcome::ValueError, message);
    TORCH_CHECK_TYPE(outcome != Outcome::TypeError, message);
    TORCH_CHECK_WITH(OutOfMemoryError, outcome != Outcome::OutOfMemory, message);
    TORCH_CHECK(false, message);
}

// The one handle of a NeighborList. Saving keeps its settings, and not what it has learnt.
struct ListState : torch::CustomClassHolder {
    using Settings = std::tuple<double, std::optional<int64_t>>;
    const Settings settings;
    void* const list;

    ListState(double skin, std::optional<int64_t> capacity)
        : settings(skin, capacity), list(ask(rust.new_list, {skin, capacity}).list) {}

    ~ListState() override { rust.drop_list(list); }

    static void define() {
        using Self = c10::intrusive_ptr<ListState>;
        torch::class_<ListState>("tch_neighbors", "ListState")
            .def(torch::init<double, std::optional<int64_t>>())
            .def("rebuilds",
                 [](const Self& self) {
                     return ask(rust.count_rebuilds, {IValue(self)}).results[0].toInt();
                 })
            .def_pickle([](const Self& self) { return self->settings; },
                        [](Settings saved) {
                            return c10::make_intrusive<ListState>(std::get<0>(saved),
                                                                  std::get<1>(saved));
                        });
    }
};

Value lend(const IValue& value) {
    if (value.isTensor() && value.toTensor().defined())
        return Value::Tensor(&value.toTensor());
    if (value.isBool())
        return Value::Bool(value.toBool());
    if (value.isDouble())
        return Value::Float(value.toDouble());
    if (value.isInt() || value.isSymInt())
        return Value::Int(value.toSymInt().guard_int(__FILE__, __LINE__));
    if (value.isString()) {
        const std::string& text = value.toStringRef();
        return Value::Text(reinterpret_cast<const uint8_t*>(text.data()), text.size());
    }
    return value.isObject() ? Value::List(value.toCustomClass<ListState>()->list) : Value::Absent();
}

IValue own(const Value& value) {
    if (value.IsTensor())
        return *value.tensor._0;
    if (value.IsBool())
        return value.bool_._0;
    if (value.IsInt())
        return value.int_._0;
    if (value.IsFloat())
        return value.float_._0;
    if (value.IsText())
        return std::string(reinterpret_cast<const char*>(value.text._0), value.text._1);
    return {};
}

// No tracer or mode sees the operator. Only if it takes a tensor does torch.func, which unwraps it.
void hide(torch::Library& library, const c10::FunctionSchema& schema) {
    using Key = c10::DispatchKey;
    std::vector<Key> keys = {Key::Python, Key::PreDispatch};
    const auto is_tensor = [](const c10::Argument& argument) {
        return argument.type()->kind() == c10::TypeKind::TensorType;
    };
    if (std::ranges::none_of(schema.arguments(), is_tensor)) {
        keys.push_back(Key::FuncTorchDynamicLayerFrontMode);
        keys.push_back(Key::FuncTorchDynamicLayerBackMode);
    }
    for (const Key key : keys)
        library.impl(schema.name().c_str(),
                     torch::dispatch(key, torch::CppFunction::makeFallthrough()));
}

struct Kernel : c10::OperatorKernel {
    const void* kernel;

    explicit Kernel(const void* kernel) : kernel(kernel) {}

    void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
        const size_t arguments = op.schema().arguments().size();
        const auto& returns = op.schema().returns();
        auto results = ask(kernel, torch::jit::last(*stack, arguments)).results;
        torch::jit::drop(*stack, arguments);
        const c10::Type* type = returns.size() == 1 ? returns[0].type().get() : nullptr;
        if (const auto* list_type = type ? type->castRaw<c10::ListType>() : nullptr) {
            c10::impl::GenericList list(list_type->getElementType());
            list.reserve(results.size());
            for (IValue& result : results)
                list.push_back(std::move(result));
            stack->emplace_back(std::move(list));
        } else if (const auto* dict_type = type ? type->castRaw<c10::DictType>() : nullptr) {
            c10::impl::GenericDict dict(dict_type->getKeyType(), dict_type->getValueType());
            for (size_t at = 0; at + 1 < results.size(); at += 2)
                dict.insert(results[at], results[at + 1]);
            stack->emplace_back(std::move(dict));
        } else {
            // An optional result that Rust left out is None.
            results.resize(returns.size());
            stack->insert(stack->end(), results.begin(), results.end());
        }
    }
};

} // namespace

bool tchn_is_defined(const char* name) {
    return c10::Dispatcher::singleton().findSchema({name, ""}).has_value();
}

Thrown tchn_require_defined(const char* text) {
    return guarded([&] {
        const c10::FunctionSchema ours = torch::jit::parseSchema(text);
        const auto theirs = c10::Dispatcher::singleton().findSchema(ours.operator_name());
        TORCH_CHECK(theirs && theirs->schema() == ours,
                    "another version of tch-neighbors is already loaded, in which ", ours.name(),
                    theirs ? " has other arguments" : " is missing",
                    ". Build everything in this process against one version");
    });
}

Thrown tchn_open_bridge(const Callbacks* callbacks, bool define_list) {
    rust = *callbacks;
    return define_list ? guarded(ListState::define) : nullptr;
}

Thrown tchn_define(const char* space, const char* text, const void* kernel, Derivative derivative,
                   bool waits) {
    return guarded([&] {
        // Never freed: operators must outlive every model that calls them.
        auto& library =
            *new torch::Library(torch::Library::FRAGMENT, space, std::nullopt, __FILE__, __LINE__);
        const c10::FunctionSchema schema = torch::jit::parseSchema(text);
        const char* name = schema.name().c_str();
        auto function = torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Kernel>(kernel));
        if (derivative == Derivative::Composite) {
            library.def(text, std::move(function));
            return;
        }
        std::vector<at::Tag> tags = {at::Tag::pt2_compliant_tag};
        if (waits)
            tags.push_back(at::Tag::cudagraph_unsafe);
        library.def(text, std::as_const(tags));
        // Every backend, so that it is Rust that refuses a sparse tensor, by name.
        library.impl(name, torch::dispatch(c10::DispatchKey::CompositeExplicitAutograd,
                                           std::move(function)));
        library.impl(
            name, torch::dispatch(c10::DispatchKey::Autograd, autograd_kernel(derivative, schema)));
        if (derivative == Derivative::Hidden)
            hide(library, schema);
    });
}

void tchn_reply(void* target, const Value* result) {
    Reply& reply = *static_cast<Reply*>(target);
    if (result->IsList())
        reply.list = result->list._0;
    else
        reply.results.push_back(own(*result));
}

Thrown tchn_call(const char* name, const Value* arguments, size_t count, at::Tensor* const* results,
                 size_t wanted) {
    return guarded([&] {
        torch::jit::Stack stack;
        std::transform(arguments, arguments + count, std::back_inserter(stack), own);
        c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxed(stack);
        const std::vector<at::Tensor> list = stack.back().toTensorVector();
        for (size_t place = 0; place < wanted; ++place)
            *results[place] = list.at(place);
    });
}

} // namespace tchn
