#include "layout_table.h"

// clang-format off
#define WHOLE(size)              { 0, 8 * (size) }
#define BYTES(offset, size)      { 8 * (offset), 8 * (size) }
#define BITS(offset, bit, width) { 8 * (offset) + (bit), width }
// clang-format on

/*
 * As in 2.32.3's DWARF, except for ncclDevChannel. Its two trees each gained 16 bytes after
 * their children, which shows in the stride and the copies of devCommSetup's channel loop.
 */
static const struct layout layout_2_32_6 = {
	.args = WHOLE(32),
	.args_comm = BYTES(0, 8),
	.args_channel_mask = BYTES(8, 8),
	.args_storage = BYTES(16, 1),
	.args_work_mask = BYTES(20, 4),
	.args_work_buf = BYTES(24, 8),
	.batch = WHOLE(16),
	.batch_next_jump = BITS(0, 0, 14),
	.batch_next_extends = BITS(1, 6, 1),
	.batch_work_type = BITS(1, 7, 2),
	.batch_func_id = BITS(2, 1, 11),
	.batch_offset_base = BYTES(4, 4),
	.batch_offset_bits = BYTES(8, 8),
	.coll = WHOLE(96),
	.coll_channel_lo = BYTES(0, 1),
	.coll_channel_hi = BYTES(1, 1),
	.coll_root = BYTES(4, 4),
	.coll_input = BYTES(16, 8),
	.coll_output = BYTES(8, 8),
	.coll_count_lo = BYTES(56, 8),
	.coll_count_mid = BYTES(64, 8),
	.coll_count_hi = BYTES(72, 8),
	.coll_grains_lo = BITS(80, 0, 21),
	.coll_grains_mid = BITS(82, 5, 21),
	.coll_grains_hi = BITS(85, 2, 21),
	.coll_profiled = BITS(3, 7, 1),
	.p2p = WHOLE(48),
	.p2p_channels = BYTES(40, 1),
	.p2p_channel_base = BYTES(41, 1),
	.p2p_send_addr = BYTES(0, 8),
	.p2p_send_bytes = BYTES(16, 8),
	.p2p_send_rank = BYTES(32, 4),
	.p2p_send_parts = BYTES(42, 1),
	.p2p_send_chunk = BYTES(44, 1),
	.p2p_send_ll = BITS(46, 0, 1),
	.p2p_recv_addr = BYTES(8, 8),
	.p2p_recv_bytes = BYTES(24, 8),
	.p2p_recv_rank = BYTES(36, 4),
	.p2p_recv_parts = BYTES(43, 1),
	.p2p_recv_chunk = BYTES(45, 1),
	.p2p_recv_ll = BITS(46, 1, 1),
	.p2p_profiled = BITS(46, 6, 1),
	.comm_rank = BYTES(0, 4),
	.comm_nranks = BYTES(4, 4),
	.comm_buff_sizes = BYTES(16, 12),
	.comm_abort_flag = BYTES(48, 8),
	.comm_channels = BYTES(56, 8),
	.comm_started = BYTES(72, 8),
	.comm_completed = BYTES(80, 8),
	.stamps = WHOLE(1024),
	.channel = WHOLE(400),
	.channel_peers = BYTES(0, 8),
	.channel_ring_ranks = BYTES(16, 8),
	.channel_ring_index = BYTES(32, 4),
	.channel_tree_up = BYTES(44, 4),
	.channel_tree_down = BYTES(48, 12),
	.channel_counter = BYTES(392, 8),
	.peer_send = BYTES(0, 304),
	.peer_recv = BYTES(304, 304),
	.conn = WHOLE(152),
	.conn_buffs = BYTES(0, 24),
	.conn_head = BYTES(56, 8),
	.conn_tail = BYTES(48, 8),
	.conn_step_size = BYTES(72, 4),
	.conn_slots = BYTES(96, 8),
	.conn_step = BYTES(104, 8),
	.slot = WHOLE(32),
	.slot_mode = BYTES(0, 4),
	.slot_offset = BYTES(8, 8),
	.slot_size = BYTES(16, 8),
	/* CUDA 13's. CUDA 12's has what the rig writes in the same places, and a longer tail. */
	.prop = WHOLE(1008),
	.prop_name = BYTES(0, 256),
	.prop_uuid = BYTES(256, 16),
	.prop_memory = BYTES(288, 8),
	.prop_major = BYTES(360, 4),
	.prop_cuda12 = BYTES(720, 4),
	.func_attributes = WHOLE(144),
};

/* Exact versions only: a patch release may move a field, and a wrong layout corrupts memory. */
const struct layout *layout_recorded(int version)
{
	switch (version) {
	case 23206:
	case 23207:
		return &layout_2_32_6;
	default:
		return NULL;
	}
}
