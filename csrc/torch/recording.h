// Differentiates an operator as torch does its own: run it, then record a node and set tangents.
// `Function::apply` would refuse forward mode and torch.func, which accept this way in any nesting.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/functions/utils.h>

namespace tchn {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using MaybeTensor = std::optional<Tensor>;

// Throughout, an undefined tensor is one that is absent, or a derivative that is zero.
inline MaybeTensor maybe(const Tensor& tensor) {
    return tensor.defined() ? tensor : MaybeTensor();
}

inline Tensor or_undefined(const MaybeTensor& tensor) {
    return tensor.value_or(Tensor());
}

inline bool wants_gradient(const Tensor& tensor) {
    return tensor.defined() && tensor.requires_grad() && c10::GradMode::is_enabled();
}

inline Tensor tangent(const Tensor& tensor) {
    return tensor.defined() ? tensor._fw_grad(0) : Tensor();
}

inline bool has_tangent(const Tensor& tensor) {
    return tangent(tensor).defined();
}

inline Tensor primal(const Tensor& tensor) {
    return has_tangent(tensor) ? tensor._fw_primal(0) : tensor;
}

inline void set_tangent(const Tensor& tensor, const Tensor& value) {
    if (tensor.defined() && value.defined())
        tensor._set_fw_grad(value, 0, false);
}

template <typename Signature>
auto find_operator(const char* name) {
    return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

// The node of `Rule::backward`, which returns a gradient for each input. There is none unless an
// input wants one.
template <typename Rule>
class Recording {
    using Node = torch::autograd::CppNode<Rule>;

    // Torch's nodes have changed their kind of pointer.
    template <typename Base>
    static auto make(const std::shared_ptr<Base>&) {
        // Found by argument, since only these versions have it.
        return std::shared_ptr<Node>(new Node(), [](Node* node) { deleteNode(node); });
    }

    template <typename Base>
    static auto make(const c10::intrusive_ptr<Base>&) {
        return c10::make_intrusive<Node>();
    }

    using Pointer = decltype(torch::autograd::Edge::function);
    decltype(make(Pointer())) node;

public:
    Recording(at::TensorList inputs, at::TensorList outputs) {
        if (std::none_of(inputs.begin(), inputs.end(), wants_gradient))
            return;
        node = make(Pointer());
        node->set_ctx_grad_fn(node);
        node->ctx_.set_materialize_grads(false);
        node->set_next_edges(torch::autograd::collect_next_edges(inputs));
        node->is_variable_input_.assign(inputs.size(), true);
        for (const Tensor& output : outputs) {
            torch::autograd::set_history(output, node);
            output.defined() ? node->output_info_.emplace_back(output)
                             : node->output_info_.emplace_back();
        }
    }

    void keep(const char* name, c10::IValue value) {
        node->ctx_.saved_data[name] = std::move(value);
    }

    // Comes after the outputs have their tangents, which are saved with them.
    void finish(variable_list saved) {
        node->ctx_.save_for_backward(std::move(saved));
        node->save_variables_to_ctx();
        if constexpr (requires { fire_node_creation_hooks(node); })
            fire_node_creation_hooks(node);
    }

    explicit operator bool() const { return bool(node); }
};

} // namespace tchn
