#include "live/notices.h"

void notices_add(notice_list *notices, const struct finding *finding)
{
	struct notice *notice =
		vector_push(notices, { finding->kind, .message = must(strdup(finding->message)) });

	vector_for_each(&finding->suspects, suspect)
		vector_push(&notice->suspects, suspect->process->number);
	if (notice->suspects.count)
		notice->witness = *notice->suspects.items;
	else if (finding->comm && finding->comm->seats.count)
		notice->witness = finding->comm->seats.items[0]->latest->number;
}

bool notice_stands(const struct notice *notice, const struct roster *roster)
{
	return !notice->witness || resident_is_running(roster_find(roster, notice->witness));
}

void notices_clear(notice_list *notices)
{
	vector_for_each(notices, notice) {
		free(notice->message);
		free(notice->suspects.items);
	}
	free(notices->items);
	*notices = (notice_list){ 0 };
}
