SANITIZER_ENV := LSAN_OPTIONS=suppressions=$(abspath tests/leaks.supp):print_suppressions=0 \
	UBSAN_OPTIONS=print_stacktrace=1
