# Later versions keep earlier programs working, up to the next major one.
string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${CMAKE_CURRENT_LIST_DIR}")
file(GLOB_RECURSE records "${pattern}/../build.json")
list(GET records 0 record)
file(READ "${record}" facts)
string(JSON PACKAGE_VERSION GET "${facts}" version)

if(PACKAGE_VERSION MATCHES "^${PACKAGE_FIND_VERSION_MAJOR}\\."
   AND PACKAGE_VERSION VERSION_GREATER_EQUAL PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_VERSION VERSION_EQUAL PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
