# Writes the page's files as C strings: cmake -DOUTPUT=FILE -P embed.cmake

# Its files are joined, in this order.
function(embed symbol)
  set(bytes "")
  foreach(name ${ARGN})
    file(READ ${CMAKE_CURRENT_LIST_DIR}/${name} hex HEX)
    string(APPEND bytes ${hex})
  endforeach()
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes ${bytes})
  file(APPEND ${OUTPUT} "const char ${symbol}[] = \"${bytes}\";\n")
endfunction()

file(WRITE ${OUTPUT} "")
embed(PAGE_HTML page.html)
embed(PAGE_STYLE page.css)
embed(PAGE_SCRIPT text.js figures.js verdict.js graph.js plot.js page.js)
