# Installing and packaging; see docs/install.md. Paths are relative to the repository's root.
PREFIX  ?= /usr/local
UNITDIR ?= $(PREFIX)/lib/systemd/system
ZSHDIR  ?= $(PREFIX)/share/zsh/site-functions

VERSION := $(shell sed -n 's/.*COMMBPF_VERSION "\(.*\)"/\1/p' user/util/version.h)
DOCDIR  := $(PREFIX)/share/doc/commbpf
DATADIR := $(PREFIX)/share/commbpf
MANUALS := $(BUILD)/commbpf.1 $(BUILD)/commbpf.bash $(BUILD)/commbpf.zsh

# Each is SOURCE:DESTINATION.
INSTALLED = $(BUILD)/commbpf.1:$(PREFIX)/share/man/man1/commbpf.1 \
	$(BUILD)/commbpf.bash:$(PREFIX)/share/bash-completion/completions/commbpf \
	$(BUILD)/commbpf.zsh:$(ZSHDIR)/_commbpf \
	$(BUILD)/commbpf.service:$(UNITDIR)/commbpf.service \
	$(foreach file,prometheus/alerts.yml grafana/commbpf.json,packaging/$(file):$(DATADIR)/$(file)) \
	$(foreach file,README.md $(shell find docs examples -type f),$(file):$(DOCDIR)/$(file))

.PHONY: install uninstall deb dist test-bootstrap

$(BUILD)/static/commbpf: $(BUILD)/packaging/static/accounts.o
-include $(BUILD)/packaging/static/accounts.d

# An earlier `sudo make install` may have left a file that only root can write.
generate = rm -f $@ && scripts/generate-manual $(1) $(BUILD)/commbpf $(filter %.in,$^) > $@

$(MANUALS): $(BUILD)/commbpf scripts/generate-manual
$(BUILD)/commbpf.1: packaging/commbpf.1.in
	$(call generate,man)
$(BUILD)/commbpf.bash $(BUILD)/commbpf.zsh: $(BUILD)/commbpf.%: packaging/completion/commbpf.%.in
	$(call generate,$*)

install: $(MANUALS)
	@rm -f $(BUILD)/commbpf.service
	@sed 's|=/usr/bin/commbpf|=$(PREFIX)/bin/commbpf|' packaging/systemd/commbpf.service \
		> $(BUILD)/commbpf.service
	install -D -m 755 $(BUILD)/commbpf "$(DESTDIR)$(PREFIX)/bin/commbpf"
	@for pair in $(INSTALLED); do \
		install -D -m 644 "$${pair%%:*}" "$(DESTDIR)$${pair#*:}" || exit; \
	done

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/commbpf"
	@for pair in $(INSTALLED); do rm -f "$(DESTDIR)$${pair#*:}" || exit; done
	@for ours in "$(DESTDIR)$(DOCDIR)" "$(DESTDIR)$(DATADIR)"; do \
		[ ! -d "$$ours" ] || find "$$ours" -type d -empty -delete || exit; \
	done

deb:
	@scripts/setup static
	@$(MAKE) $(QUIETLY) $(MANUALS)
	@scripts/build-deb $(VERSION) $(BUILD)

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=commbpf-$(VERSION)/ -o $(BUILD)/commbpf-$(VERSION).tar.gz HEAD

test-bootstrap:
	@scripts/test-bootstrap $(BOOTSTRAP_DIR)
