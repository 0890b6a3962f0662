#pragma once

#include <vector>

#include "graph/ir.h"

// Each pass takes time in proportion to the number of nodes.

namespace plait::graph {

/// All that follow, in the order that they need, down to what the executor runs.
void optimize(Ir& ir);

/// Copies an input that a node overwrites in a way that its kernel cannot take, as `apply` does.
void separate_overlaps(Ir& ir);
/// Removes the nodes that no result, input or effect depends on.
void remove_dead_code(Ir& ir);
/// Computes once what several nodes compute from the same values.
void share_common_work(Ir& ir);
/// Runs the nodes that read only constants and give small results.
void fold_constants(Ir& ir);
/// Replaces the kernels that offer loops by those, which fuse with what follows.
void lower_to_loops(Ir& ir);
/// Settles which buffers are channels-last, and gives the nodes' refs their physical layouts.
void assign_layouts(Ir& ir);
/// Joins loops with the loops and reductions that read their results.
void fuse_loops(Ir& ir);
/// Lets a loop work a value out again where that moves fewer bytes than reading it does.
void recompute_cheap_values(Ir& ir);
/// Joins each kernel that takes an epilogue with the loop that reads their result.
void fuse_epilogues(Ir& ir);

/// Has kernels read what a copy or a cast would have read, and write where one would have written,
/// as far as their traits and their back end allow.
void bypass_copies(Ir& ir);

// These change only what runs on a back end that `joins_loops`.

/// Whether they have anything to do.
bool has_joined_nodes(const Ir& ir);
/// Moves reductions up to where their inputs are made, so that they can join those loops.
void advance_reductions(Ir& ir);
/// Gathers loops of one form into one node, as its companions. No pass can follow it.
void bundle_loops(Ir& ir);

/// Sends the numbers that a run of loops on a device needs, such as an optimizer's, in one copy.
void join_uploads(Ir& ir);

/// Replaces each kernel that has a decomposition, but for those whose names are `kept`.
void decompose(Ir& ir, const std::vector<std::string>& kept = {});

/// Specializes a backward pass whose first inputs are gradients, for only those that `arrive`.
/// What depends on the others alone is zero, whatever the formulas would make of a zero.
void drop_absent_gradients(Ir& ir, const std::vector<bool>& arrive);

}  // namespace plait::graph
