"""Three or more classes, judged by their table and forecast by expected gains or by cuts."""
