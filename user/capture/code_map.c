#include "capture/code_map.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_REGIONS = 4096 };
#define STILL_MAPPED INT64_MAX

/* The links need descriptors more. */
static bool may_hold_another(const struct table *files)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_NOFILE, &limit) && files->count < limit.rlim_cur / 4;
}

struct code_file *code_file_hold(struct code_file *file)
{
	if (file)
		file->users++;
	return file;
}

void code_file_release(struct code_file *file)
{
	if (!file || --file->users)
		return;
	table_take(file->all, &file->key);
	table_clear(&file->known, free);
	close(file->fd);
	free(file);
}

/* With no word to a file server, which may be down. */
static bool identify(int fd, struct statx *status)
{
	return !statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID, status);
}

/* Not across mounts, since one process would then keep another's container busy. */
static struct code_file *open_file(struct table *files, const struct process *process,
				   const struct mapping *mapping)
{
	int fd = process_open_mapping(process, mapping);
	struct statx status;

	if (fd < 0)
		return NULL;

	bool is_known = identify(fd, &status);
	struct code_file_key key = { is_known ? status.stx_mnt_id : 0, mapping->device,
				     mapping->inode };
	struct code_file *file = table_get(files, &key);

	if (file || !is_known || !may_hold_another(files)) {
		close(fd);
		return code_file_hold(file);
	}
	file = table_obtain(files, &key, sizeof(*file));
	*file = (struct code_file){ key, fd, 1, files, TABLE_OF(uint64_t) };
	return file;
}

static void report_gone(const struct code_map *map, struct code_region *region)
{
	if (!region->reported_gone)
		map->on_unmapped(map->context, region->start, region->end);
	region->reported_gone = true;
}

static void report_replaced(const struct code_map *map, const struct code_region *by)
{
	vector_for_each(&map->regions, old)
		if ((*old)->gone_ns != STILL_MAPPED && (*old)->start < by->end &&
		    by->start < (*old)->end)
			report_gone(map, *old);
}

/* The pieces of one loading of a file make one region, however the kernel splits them. */
static void take_in(struct code_map *map, struct table *mapped, const struct process *process,
		    const struct mapping *mapping)
{
	struct code_region_key key = { mapping->device, mapping->inode,
				       mapping->start - mapping->file_offset };
	struct code_region *region = table_get(mapped, &key);

	if (!region && map->regions.count == MOST_REGIONS)
		return;
	if (!region) {
		region = table_obtain(mapped, &key, sizeof(*region));
		*region = (struct code_region){ key, mapping->start, mapping->end, map->updated_ns,
						.piece.path = must(strdup(mapping->path)) };
		vector_push(&map->regions, region);
	}
	region->start = MIN(region->start, mapping->start);
	region->end = MAX(region->end, mapping->end);
	region->gone_ns = STILL_MAPPED;
	region->piece = (struct mapping){ mapping->start,  mapping->end,   mapping->file_offset,
					  mapping->device, mapping->inode, region->piece.path };
	region->file = region->file ?: open_file(map->files, process, mapping);
}

static void reopen_root(struct code_map *map, const struct process *process)
{
	int root = openat(process->directory, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (root < 0)
		return;
	if (map->root >= 0)
		close(map->root);
	map->root = root;
}

void code_map_update(struct code_map *map, const struct process *process)
{
	struct table mapped = TABLE_OF(struct code_region_key);
	int64_t before_ns = clock_ns(CLOCK_MONOTONIC);
	size_t old_count = map->regions.count;
	mapping_list mappings = { 0 };

	if (!process_list_code_pieces(process, &mappings) || !mappings.count)
		return;
	vector_for_each(&map->regions, region)
		if ((*region)->gone_ns == STILL_MAPPED) {
			table_put(&mapped, &(*region)->key, *region);
			(*region)->gone_ns = clock_ns(CLOCK_MONOTONIC);
		}
	vector_for_each(&mappings, mapping)
		take_in(map, &mapped, process, mapping);
	for (size_t i = old_count; i < map->regions.count; i++)
		report_replaced(map, map->regions.items[i]);
	reopen_root(map, process);
	map->updated_ns = before_ns;
	table_clear(&mapped, NULL);
	mapping_list_free(&mappings);
}

static bool is_in_place(const struct code_region *region, const struct process *process)
{
	int fd = process_open_mapping(process, &region->piece);
	struct statx now, held;
	bool is_same = fd >= 0 && identify(fd, &now) && identify(region->file->fd, &held) &&
		       now.stx_ino == held.stx_ino && now.stx_mnt_id == held.stx_mnt_id;

	if (fd >= 0)
		close(fd);
	return is_same;
}

bool code_map_is_stale(const struct code_map *map, const struct process *process)
{
	vector_for_each(&map->regions, region)
		if ((*region)->is_watched && (*region)->file &&
		    (*region)->gone_ns == STILL_MAPPED && !is_in_place(*region, process))
			return true;
	return false;
}

static void free_region(struct code_region *region)
{
	code_file_release(region->file);
	free(region->piece.path);
	free(region);
}

void code_map_prune(struct code_map *map, int64_t before_ns)
{
	size_t kept = 0;

	vector_for_each(&map->regions, region)
		if ((*region)->gone_ns < before_ns) {
			report_gone(map, *region);
			free_region(*region);
		} else {
			map->regions.items[kept++] = *region;
		}
	map->regions.count = kept;
}

struct code_region *code_map_find(const struct code_map *map, uint64_t address, int64_t time_ns)
{
	struct code_region *found = NULL;

	vector_for_each(&map->regions, entry) {
		struct code_region *region = *entry;

		if (address < region->start || address >= region->end ||
		    time_ns < region->absent_ns || time_ns > region->gone_ns)
			continue;
		if (found && memcmp(&found->key, &region->key, sizeof(region->key)) != 0)
			return NULL;
		found = region;
	}
	return found;
}

void code_map_free(struct code_map *map)
{
	vector_for_each(&map->regions, region)
		free_region(*region);
	free(map->regions.items);
	if (map->root >= 0)
		close(map->root);
}
